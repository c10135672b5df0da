"""Uses pymemcache. The argument is the memcached port."""

import sys

from pymemcache import serde
from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheServerError

client = Client(("127.0.0.1", int(sys.argv[1])), serde=serde.compressed_serde)

# Writes say `noreply` by default, and an item's flags say how to decode it.
values = {"bytes": b"\r\nEND\r\n", "text": "héllo", "number": 7, "list": [1.5] * 9000}
assert client.set_many(values) == []
assert client.get_many([*values, "none"]) == values
client.set("list", "now text")
assert client.get("list") == "now text"

assert not client.add("text", "other", noreply=False)
assert not client.replace("none", "other", noreply=False)
assert client.append("text", "!", noreply=False)
value, cas = client.gets("text")
assert value == "héllo!"
assert client.cas("text", "first", cas) is True
assert client.cas("text", "second", cas) is False
assert client.cas("none", "third", cas) is None

assert client.incr("number", 5) == 12
assert client.decr("number", 100) == 0
assert client.get("number") == 0
assert client.incr("none", 1) is None
assert client.touch("number", -1, noreply=False)
assert not client.delete("number", noreply=False)

assert client.set("large", "not yet", noreply=False)
try:
    Client(client.server).set("large", bytes(2 << 20), noreply=False)
except MemcacheServerError as error:
    assert "too large" in str(error), error
assert client.get("large") is None

assert client.version().startswith(b"1.6.")
assert client.stats()[b"curr_items"] == 3
assert client.flush_all(noreply=False)
assert client.get_many(values) == {}
