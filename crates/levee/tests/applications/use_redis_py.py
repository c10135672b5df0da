"""Uses redis-py. The argument is the protocol."""

import sys
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.cache import CacheConfig
from support import PATIENCE_SECONDS, PORT, wait_until

protocol = int(sys.argv[1])


def connect(**options):
    return redis.Redis("127.0.0.1", PORT, protocol=protocol, **options)


def strings(r):
    assert r.set("greeting", "héllo", ex=1000)
    assert r.set("greeting", "other", nx=True) is None
    assert r.mget("greeting", "none") == ["héllo", None]
    assert 900 < r.ttl("greeting") <= 1000
    assert r.incrbyfloat("price", 1.5) == 1.5


def pipelines(r):
    for transaction in (True, False):
        pipeline = r.pipeline(transaction).set("n", 1).incr("n").set("s", "x").incr("s")
        *results, error = pipeline.execute(raise_on_error=False)
        assert results == [True, 2, True], results
        assert isinstance(error, redis.ResponseError), error


def optimistic_locking(r):
    attempts = []

    def double(pipeline):
        attempts.append(int(pipeline.get("n")))
        if len(attempts) == 1:
            connect().set("n", 10)
        pipeline.multi()
        pipeline.set("n", attempts[-1] * 2)

    r.set("n", 1)
    r.transaction(double, "n")
    assert (attempts, r.get("n")) == ([1, 10], "20")


def locks(r):
    def add_slowly(_):
        with r.lock("lock", timeout=1000, sleep=0.001):
            r.set("total", int(r.get("total") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_slowly, range(100)))
    assert r.get("total") == "100"

    lock = r.lock("lock", timeout=1000)
    assert lock.acquire() and not r.lock("lock").acquire(blocking=False)
    assert lock.extend(1000) and r.ttl("lock") > 1900
    assert lock.reacquire() and r.ttl("lock") <= 1000
    r.set("lock", "another's")
    try:
        lock.release()
    except redis.exceptions.LockNotOwnedError:
        assert r.get("lock") == "another's"
    else:
        raise AssertionError("released another's lock")


def publishing(r):
    with r.pubsub() as subscriber:

        def receive():
            message = subscriber.get_message(timeout=PATIENCE_SECONDS)
            return message["type"], message["channel"], message["data"]

        subscriber.subscribe("news")
        subscriber.psubscribe("n*")
        assert [receive(), receive()] == [
            ("subscribe", "news", 1),
            ("psubscribe", "n*", 2),
        ]
        assert r.pubsub_numsub("news") == [("news", 1)]

        pipeline = r.pipeline(transaction=False)
        for n in range(200):
            pipeline.publish("news", n)
        assert pipeline.execute() == [2] * 200
        for n in range(200):
            assert receive() == ("message", "news", str(n))
            assert receive() == ("pmessage", "news", str(n))
    wait_until(lambda: r.publish("news", "anyone?") == 0)


def client_side_caching(r):
    if protocol == 2:
        return
    cached = connect(decode_responses=True, cache_config=CacheConfig())

    def gets():
        return r.info("commandstats")["cmdstat_get"]["calls"]

    r.set("price", 1)
    assert cached.get("price") == "1"
    before = gets()
    assert [cached.get("price") for _ in range(50)] == ["1"] * 50
    assert gets() == before

    for change, price in [
        (lambda: r.incr("price"), "2"),
        (lambda: r.eval("redis.call('SET', 'price', 3)", 0), "3"),
        (lambda: r.pexpire("price", 50), None),
        (lambda: r.pipeline().set("price", 4).execute(), "4"),
        (r.flushall, None),
    ]:
        change()
        wait_until(lambda price=price: cached.get("price") == price)

    r.hset("user", "name", "Ada")
    assert cached.hgetall("user") == {"name": "Ada"}
    cached.hset("user", "name", "Grace")
    wait_until(lambda: cached.hgetall("user") == {"name": "Grace"})


def scanning(r):
    users = {f"user:{n}": n for n in range(500)}
    r.mset(users | {"other": 0})
    assert set(r.scan_iter("user:*", count=20)) == set(users)


def introspection(r):
    r.set("k", "v")
    assert r.info()["redis_version"].startswith("7.4.")
    assert r.info("keyspace")["db0"]["keys"] == 1
    assert r.client_info()["lib-name"].startswith("redis-py")
    assert "tester" in [client["name"] for client in r.client_list()]
    assert r.command()["get"]["arity"] == 2
    assert r.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
    assert r.memory_stats()["keys.count"] == 1
    assert r.memory_usage("k") > 0


def slow_log(r):
    r.config_set("slowlog-log-slower-than", 0)
    r.get("k")
    assert b"GET k" in [entry["command"] for entry in connect().slowlog_get(100)]


def bloom_filters(r):
    if "levee_version" not in r.info():
        return
    bf = r.bf()
    assert bf.create("f", 0.001, 2, expansion=4)
    assert bf.add("f", "a")
    assert bf.madd("f", "a", "b") == [0, 1]
    assert bf.insert("f", ["c"], noCreate=True) == [1]
    assert bf.mexists("f", "c", "d") == [1, 0]
    assert bf.info("f")["Capacity" if protocol == 3 else "capacity"] == 10
    iterator, piece = bf.scandump("f", 0)
    while iterator:
        bf.loadchunk("copy", iterator, piece)
        iterator, piece = bf.scandump("f", iterator)
    assert bf.exists("copy", "c") and bf.card("copy") == 3
    assert [module["name"] for module in r.module_list()] == ["bf"]


client = connect(decode_responses=True, client_name="tester")
for check in (
    strings,
    pipelines,
    optimistic_locking,
    locks,
    publishing,
    client_side_caching,
    scanning,
    introspection,
    slow_log,
    bloom_filters,
):
    client.flushall()
    check(client)
