"""Counts through redis-py's Sentinel client, while the primary hands over and then dies."""

import os
import time

from redis import ConnectionError, ReadOnlyError, Sentinel

sentinel = Sentinel(
    [("127.0.0.1", int(port)) for port in os.environ["MEMBER_PORTS"].split()]
)
group = os.environ["GROUP"]
primary = sentinel.master_for(group)
written = 0


def write_until_the_primary_is_not(old):
    global written
    while True:
        try:
            primary.sadd("written", written)
            written += 1
            if primary.info("server")["tcp_port"] != old:
                return
        except (ConnectionError, ReadOnlyError):
            time.sleep(0.05)


write_until_the_primary_is_not(None)
for order in ["FAILOVER", "SHUTDOWN NOSAVE NOW"]:
    _, port = sentinel.discover_master(group)
    assert sentinel.discover_slaves(group)
    connection = primary.connection_pool.get_connection()
    connection.send_command(*order.split())
    write_until_the_primary_is_not(port)
assert primary.scard("written") >= written > 2
assert sentinel.slave_for(group).sismember("written", 0)
