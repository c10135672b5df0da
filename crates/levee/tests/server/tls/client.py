"""redis-py over TLS, in both protocols. Run from the directory of the certificates."""

import os
import sys

import redis

for protocol in (2, 3):
    client = redis.Redis(
        host="127.0.0.1",
        port=int(sys.argv[1]),
        protocol=protocol,
        ssl=True,
        ssl_ca_certs="ca.crt",
        ssl_certfile="client.crt",
        ssl_keyfile="client.key",
    )
    values = [os.urandom(size) for size in (0, 100, 16384, 3_000_000)]
    pipeline = client.pipeline()
    for value in values:
        pipeline.set("value", value).get("value")
    assert pipeline.execute()[1::2] == values
    client.close()

print("passed")
