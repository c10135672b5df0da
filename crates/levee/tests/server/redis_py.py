"""Uses an empty server through redis-py. The arguments are its port and the protocol."""

import sys

import redis

port, protocol = map(int, sys.argv[1:])


def connect(**options):
    return redis.Redis("127.0.0.1", port, protocol=protocol, **options)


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
    scanning,
    introspection,
    slow_log,
    bloom_filters,
):
    client.flushall()
    check(client)
print("passed")
