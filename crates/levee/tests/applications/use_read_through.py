"""Uses the guide's helper, as `read_through`. The argument is the protocol."""

import functools
import logging.handlers
import queue
import sys

import redis
from read_through import Busy, logger, read_through
from support import URL, SlowDatabase, start, wait_until

READERS = 24
PROTOCOL = int(sys.argv[1])

# One of the two runs decodes replies, which the helper must not depend on.
client = redis.Redis.from_url(
    URL, protocol=PROTOCOL, decode_responses=PROTOCOL == 3, socket_timeout=None
)
logged = queue.Queue()
logger.addHandler(logging.handlers.QueueHandler(logged))


def reader_of(key, row, *tags):
    database = SlowDatabase(row)
    return functools.partial(read_through, client, key, database.load, *tags), database


def loaded(read, database):
    reader = start(read)
    assert database.finish() == 1
    return reader.result()


def crowd(read):
    """Starts readers, and returns once all but one are waiting."""
    readers = [start(read) for _ in range(READERS)]
    wait_until(lambda: client.info()["blocked_clients"] == READERS - 1)
    return readers


def a_crowd_loads_once():
    for number, row in enumerate([b"\xff\x00tea", b"", None]):
        read, database = reader_of(f"product:crowd:{number}", row)
        readers = crowd(read)
        database.finish()
        assert [reader.result() for reader in readers] == [row] * READERS
        assert read() == row and database.loads == 1


def a_failed_load_passes_to_the_next_reader():
    failure = OSError("the database is down")
    read, database = reader_of("product:failing", failure)
    readers = crowd(read)
    database.wait_for_a_load()
    database.row = b"tea"
    assert [database.finish(), database.finish()] == [1, 1]
    outcomes = [reader.exception() or reader.result() for reader in readers]
    assert (outcomes.count(failure), outcomes.count(b"tea")) == (1, READERS - 1)


def a_purge_ends_a_value_or_an_absence():
    for number, row in enumerate([b"old", None]):
        read, database = reader_of(f"product:tagged:{number}", row, "shop", "brand")
        assert loaded(read, database) == row
        database.row = b"new"
        client.execute_command("CACHE.PURGE", "TAG", "brand")
        assert loaded(read, database) == b"new"


def a_load_that_a_write_overtook_is_not_cached():
    for key, write in [
        ("product:deleted", ["DEL", "product:deleted"]),
        ("product:purged", ["CACHE.PURGE", "TAG", "shop"]),
    ]:
        read, database = reader_of(key, b"old", "shop")
        slow = start(read)
        database.wait_for_a_load()
        database.row = b"new"
        client.execute_command(*write)
        database.finish()
        assert (slow.result(), loaded(read, database)) == (b"old", b"new")


def a_refresh_neither_delays_nor_fails_its_caller():
    read, database = reader_of("product:ageing", b"old")
    loaded(read, database)
    client.pexpire("product:ageing", 1)
    wait_until(lambda: not client.exists("product:ageing"))

    database.row = failure = OSError("the database is down")
    readers = [start(read) for _ in range(READERS)]
    assert [reader.result() for reader in readers] == [b"old"] * READERS
    assert database.finish() == 1
    assert str(failure) in logged.get().message

    database.row = b"new"
    assert read() == b"old"
    database.finish()
    wait_until(lambda: read() == b"new")
    assert database.loads == 3 and logged.empty()


def a_reader_that_waits_in_vain_is_busy():
    read, database = reader_of("hasty:1", b"tea")
    slow = start(read)
    database.wait_for_a_load()
    assert isinstance(start(read).exception(), Busy)
    database.finish()
    assert slow.result() == b"tea" and database.loads == 1


a_crowd_loads_once()
a_failed_load_passes_to_the_next_reader()
a_purge_ends_a_value_or_an_absence()
a_load_that_a_write_overtook_is_not_cached()
a_refresh_neither_delays_nor_fails_its_caller()
a_reader_that_waits_in_vain_is_busy()
