"""Caches a slow query through Django, in each usual way, and prints what came of it.

It knows nothing of levee, and runs on Redis too. The arguments are the name of a
scenario and the lifetime of a value in seconds.
"""

import functools
import sys
import threading
import time

import redis
from django.conf import settings
from django.core.cache import cache, caches
from support import URL, SlowDatabase, start, wait_until

READERS = 16
SCENARIO, LIFETIME_SECONDS = sys.argv[1], int(sys.argv[2])

settings.configure(
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": URL,
            "OPTIONS": {"socket_timeout": None},
            "TIMEOUT": LIFETIME_SECONDS,
        }
    }
)
server = redis.Redis.from_url(URL, socket_timeout=None)
# `cache` stands for another backend, and so another pool, on each thread.
shared_backend = caches["default"]


def get_and_set(key, load, backend=cache):
    value = backend.get(key)
    if value is None:
        value = load()
        backend.set(key, value)
    return value


def get_or_set(key, load):
    return cache.get_or_set(key, load)


def get_many(key, load):
    values = cache.get_many([key])
    if key not in values:
        values[key] = load()
        cache.set_many(values)
    return values[key]


def shared_pool(key, load):
    return get_and_set(key, load, shared_backend)


def cold_key(read, database, _key):
    """The loads when every reader misses at once."""
    readers = [start(read) for _ in range(READERS)]
    wait_until(lambda: database.loads + server.info()["blocked_clients"] == READERS)
    database.finish()
    assert [reader.result() for reader in readers] == ["old"] * READERS
    return database.loads


def hot_key(read, database, _key):
    """The loads at the end of each of two lives, during which no reader may wait."""
    reads, stopping = {}, threading.Event()

    def keep_reading():
        reader = threading.get_ident()
        while not stopping.wait(0.005):
            assert read() == "old"
            reads[reader] = reads.get(reader, 0) + 1

    def all_read_on_or_load(before):
        onward = {it for it, n in reads.copy().items() if n > before.get(it, 0) + 2}
        return len(onward | database.loaders) == READERS

    first = start(read)
    loads, born = [], time.monotonic()
    database.finish()
    first.result()
    readers = [start(keep_reading) for _ in range(READERS)]
    for is_last in (False, True):
        database.wait_for_a_load()
        assert time.monotonic() - born > 0.5, "it was reloaded while it was young"
        wait_until(functools.partial(all_read_on_or_load, reads.copy()))
        if is_last:
            stopping.set()
        born = time.monotonic()
        loads.append(database.finish())
    for reader in readers:
        reader.result()
    return loads


def delete_during_load(read, database, key):
    """What is read after an update that overtook a load, and what is then cached."""
    slow = start(read)
    database.wait_for_a_load()
    database.row = "new"
    cache.delete(key)
    database.finish()
    assert slow.result() == "old"

    later = start(read)
    wait_until(lambda: later.done() or database.loaders)
    if database.loaders:
        database.finish()
    return f"{later.result()} {cache.get(key)}"


scenario = {it.__name__: it for it in (cold_key, hot_key, delete_during_load)}[SCENARIO]
for way in (get_and_set, get_or_set, get_many, shared_pool):
    key, database = f"product:{way.__name__}", SlowDatabase("old")
    read = functools.partial(way, key, database.load)
    print(f"{way.__name__}: {scenario(read, database, key)}")
