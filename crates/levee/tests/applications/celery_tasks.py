"""A Celery application, with the server as its broker and its result backend."""

import time
import warnings

from celery import Celery
from celery.exceptions import SecurityWarning
from support import URL

# A worker complains if it is run as root, as it is in a container.
warnings.simplefilter("ignore", SecurityWarning)

app = Celery("tasks", broker=f"{URL}/0", backend=f"{URL}/1")


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def clock():
    return time.time()


@app.task(bind=True, acks_late=True)
def succeed_on_retry(task, retries):
    if task.request.retries < retries:
        raise task.retry(countdown=0)
    return task.request.retries


@app.task(throws=(ValueError,))
def refuse(reason):
    raise ValueError(reason)


@app.task(bind=True)
def worker_name(task):
    return task.request.hostname
