"""Serves a small Django site, whose cache and sessions are kept in the server."""

import itertools

import django
import redis
from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.test import Client
from django.urls import path
from django.views.decorators.cache import cache_page
from support import URL, wait_until

settings.configure(
    ALLOWED_HOSTS=["testserver"],
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": f"{URL}/1",
        }
    },
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="only for this test",
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
)
django.setup()
server = redis.Redis.from_url(f"{URL}/1")
renderings = itertools.count(1)


def visit(request):
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(request.session["visits"])


def leave(request):
    request.session.flush()
    return HttpResponse()


@cache_page(1000)
def report(request):
    return HttpResponse(next(renderings))


urlpatterns = [path("visit", visit), path("leave", leave), path("report", report)]


def values():
    basket = {"items": ["tea", "é"], "photo": bytes(range(256)) * 1000}
    cache.set("basket", basket)
    assert cache.get("basket") == basket
    assert not cache.add("basket", "other") and cache.add("count", 1)
    assert (cache.incr("count", 10), cache.decr("count")) == (11, 10)
    assert [cache.get_or_set("first", n) for n in (1, 2)] == [1, 1]
    assert cache.incr_version("count") == 2
    assert (cache.get("count"), cache.get("count", version=2)) == (None, 10)
    assert cache.delete("basket") and not cache.has_key("basket")


def many_values():
    squares = {f"square:{n}": n * n for n in range(500)}
    cache.set_many(squares, timeout=1000)
    assert cache.get_many([*squares, "none"]) == squares
    cache.delete_many(list(squares)[1:])
    assert cache.get_many(squares) == {"square:0": 0}


def expiry():
    cache.set("k", "v", timeout=1000)
    assert 900 < server.ttl(":1:k") <= 1000
    assert cache.touch("k", None) and server.ttl(":1:k") == -1
    assert cache.touch("k", 1)
    wait_until(lambda: cache.get("k") is None)


def pages():
    assert [Client().get("/report").text for _ in range(3)] == ["1", "1", "1"]
    cache.clear()
    assert Client().get("/report").text == "2"


def sessions():
    ada, grace = Client(), Client()
    visits = [client.get("/visit").text for client in (ada, ada, grace, ada)]
    assert visits == ["1", "2", "1", "3"]
    assert server.dbsize() == 2
    ada.get("/leave")
    assert server.dbsize() == 1
    assert ada.get("/visit").text == "1"


for check in (values, many_values, expiry, pages, sessions):
    cache.clear()
    check()
