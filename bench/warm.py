"""Warms a cache as an application would by itself, and prints how many seconds that took.

Usage: warm.py DATABASE_URL CACHE_URL KEY_PREFIX
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import psycopg
import pymysql
import redis

BATCH_ROWS = 1000
TTL_SECONDS = 3600
COLUMNS = ("name", "category", "price_cents", "stock")
QUERY = (
    f"SELECT id, {', '.join(COLUMNS)} FROM products WHERE id > %s ORDER BY id LIMIT %s"
)

type Connection = psycopg.Connection | pymysql.Connection
type Row = tuple[int | str, ...]


def connect(url: str) -> Connection:
    parts = urlsplit(url)
    if parts.scheme == "postgres":
        return psycopg.connect(url, autocommit=True)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port or 3306,
        user=parts.username,
        password=parts.password or "",
        database=parts.path.removeprefix("/"),
        autocommit=True,
        ssl_disabled=True,
    )


def batches(database: Connection) -> Iterator[Sequence[Row]]:
    cursor = database.cursor()
    last_id = 0
    while True:
        cursor.execute(QUERY, (last_id, BATCH_ROWS))
        rows = cursor.fetchall()
        if not rows:
            return
        yield rows
        last_id = rows[-1][0]


def warm(database_url: str, cache_url: str, prefix: str) -> None:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    with connect(database_url) as database, redis.Redis.from_url(cache_url) as cache:
        for rows in batches(database):
            pipeline = cache.pipeline(transaction=False)
            for row_id, *values in rows:
                value = encode(dict(zip(COLUMNS, values, strict=True)))
                pipeline.set(f"{prefix}{row_id}", value, ex=TTL_SECONDS)
            pipeline.execute()


if __name__ == "__main__":
    started = time.perf_counter()
    warm(*sys.argv[1:])
    print(time.perf_counter() - started)
