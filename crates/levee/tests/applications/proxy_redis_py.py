"""redis-py, through a proxy with a password and the hash tag `{}`."""

import redis
from support import PORT

for protocol in (2, 3):
    client = redis.Redis(
        "127.0.0.1", PORT, password="sesame", client_name="app", protocol=protocol
    )
    values = {f"py{protocol}:{n}": str(n).encode() for n in range(50)}
    assert client.mset(values)
    assert client.mget(list(values)) == list(values.values())
    assert client.delete(*values) == len(values)

    user = f"{{user{protocol}}}"
    pipeline = client.pipeline().hset(f"{user}:profile", "name", "Ada")
    assert pipeline.hgetall(f"{user}:profile").execute() == [1, {b"name": b"Ada"}]

    def add_one(pipeline, key=f"{user}:visits"):
        visits = int(pipeline.get(key) or 0)
        pipeline.multi()
        pipeline.set(key, visits + 1)

    assert client.transaction(add_one, f"{user}:visits") == [True]

    # Locks are released by a script, which is loaded when a server does not know it.
    for name in ("{a}:lock", "{b}:lock"):
        with client.lock(name, timeout=60):
            assert client.exists(name)
        assert not client.exists(name)
