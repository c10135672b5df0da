"""Starts two Celery workers, of two processes each, and gives them work."""

import subprocess
import sys
import time
from pathlib import Path

import celery_tasks as tasks
import redis
from celery import chord, group
from support import PATIENCE_SECONDS, URL, wait_until

WORKERS = ["first@test", "second@test"]
broker = redis.Redis.from_url(URL)


def start_worker(name):
    command = [sys.executable, "-m", "celery", "--quiet", "--app", "celery_tasks"]
    options = ["--hostname", name, "--queues", f"celery,{name}", "--concurrency", "2"]
    return subprocess.Popen(
        [*command, "worker", *options, "--loglevel", "error"],
        cwd=Path(__file__).parent,
    )


def outcome(result, **options):
    return result.get(timeout=PATIENCE_SECONDS, **options)


def routing():
    results = [tasks.worker_name.apply_async(queue=name) for name in WORKERS]
    assert [outcome(result) for result in results] == WORKERS


def control():
    replies = tasks.app.control.ping(WORKERS, timeout=PATIENCE_SECONDS)
    assert sorted(replies, key=list) == [{name: {"ok": "pong"}} for name in WORKERS]


def chains():
    assert outcome((tasks.add.s(1, 2) | tasks.add.s(3) | tasks.add.s(4))()) == 10


def groups():
    doubles = group(tasks.add.s(n, n) for n in range(100))
    assert outcome(doubles()) == list(range(0, 200, 2))


def chords():
    header = [tasks.add.s(n, 1) for n in range(50)]
    assert outcome(chord(header)(tasks.total.s())) == 1275


def retries():
    assert outcome(tasks.succeed_on_retry.delay(3)) == 3


def failures():
    result = tasks.refuse.delay("no")
    assert repr(outcome(result, propagate=False)) == "ValueError('no')"
    assert result.state == "FAILURE"


def countdowns():
    start = time.time()
    assert outcome(tasks.clock.apply_async(countdown=0.5)) >= start + 0.5


def nothing_is_left():
    wait_until(lambda: not broker.exists("celery", "unacked", *WORKERS))


workers = [start_worker(name) for name in WORKERS]
try:
    for check in (
        routing,
        control,
        chains,
        groups,
        chords,
        retries,
        failures,
        countdowns,
        nothing_is_left,
    ):
        check()
finally:
    for worker in workers:
        worker.terminate()
assert [worker.wait(PATIENCE_SECONDS) for worker in workers] == [0, 0]
