// Uses ioredis. The argument is the protocol.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const Redis = require("ioredis");
const { address, range, waitUntil } = require("./support");

async function connect(t, options) {
  const redis = new Redis({ ...address, protocol: Number(process.argv[2]), ...options });
  t.after(() => redis.disconnect());
  await once(redis, "ready");
  return redis;
}

test("the ready check passes, and again after the connection is killed", async (t) => {
  const redis = await connect(t, { db: 2, connectionName: "shop" });
  const admin = await connect(t);
  await redis.set("k", "v");
  const id = await redis.client("ID");
  await Promise.all([once(redis, "ready"), admin.client("KILL", "ID", id)]);
  assert.equal(await redis.get("k"), "v");
  assert.match(await redis.client("INFO"), / name=shop .* db=2 /);
});

test("commands that are pipelined automatically keep their order", async (t) => {
  const redis = await connect(t, { enableAutoPipelining: true });
  const counts = await Promise.all(range(2000).map(() => redis.incr("hits")));
  assert.deepEqual(counts, range(2001).slice(1));
});

test("a defined command runs alone, in a pipeline and in a transaction", async (t) => {
  const redis = await connect(t);
  redis.defineCommand("admit", {
    numberOfKeys: 1,
    lua: `local used = redis.call("INCR", KEYS[1])
          if used == 1 then redis.call("EXPIRE", KEYS[1], 1000) end
          return cjson.encode({ used, used <= tonumber(ARGV[1]) })`,
  });
  assert.equal(await redis.admit("quota", 2), "[1,true]");
  assert.deepEqual(await redis.pipeline().admit("quota", 2).exec(), [[null, "[2,true]"]]);
  assert.deepEqual(await redis.multi().admit("quota", 2).exec(), [[null, "[3,false]"]]);
  await redis.script("FLUSH");
  assert.equal(await redis.admit("quota", 5), "[4,true]");
  assert.ok((await redis.ttl("quota")) > 900);
});

test("a transaction reports each error, and fails if a watched key changes", async (t) => {
  const [redis, other] = [await connect(t), await connect(t)];
  const [set, [error], get] = await redis.multi().set("s", "x").incr("s").get("s").exec();
  assert.deepEqual([set[1], get[1]], ["OK", "x"]);
  assert.match(error.message, /not an integer/);

  await redis.watch("s");
  await other.set("s", "theirs");
  assert.equal(await redis.multi().set("s", "mine").exec(), null);
  assert.equal(await redis.get("s"), "theirs");
});

test("subscribers get every message in order", async (t) => {
  const [publisher, subscriber] = [await connect(t), await connect(t)];
  const heard = { message: [], pmessage: [], smessage: [] };
  for (const [kind, numbers] of Object.entries(heard)) {
    subscriber.on(kind, (...parts) => numbers.push(Number(parts.at(-1))));
  }
  await subscriber.subscribe("news");
  await subscriber.psubscribe("n*");
  await subscriber.ssubscribe("local");
  const sent = range(500);
  await Promise.all(
    sent.flatMap((n) => [publisher.publish("news", n), publisher.spublish("local", n)]),
  );
  await waitUntil(() => heard.smessage.length === sent.length);
  assert.deepEqual(heard, { message: sent, pmessage: sent, smessage: sent });
});

test("scan streams reach every key and field", async (t) => {
  const redis = await connect(t);
  const names = range(1000).map((n) => `user:${n}`);
  const pairs = names.flatMap((name) => [name, name]);
  await Promise.all([redis.mset(pairs), redis.hset("users", pairs), redis.sadd("names", names)]);
  for (const stream of [
    redis.scanStream({ match: "user:*", type: "string", count: 50 }),
    redis.hscanStream("users"),
    redis.sscanStream("names"),
  ]) {
    assert.deepEqual(new Set((await stream.toArray()).flat()), new Set(names));
  }
});
