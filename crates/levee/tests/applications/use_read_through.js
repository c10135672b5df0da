// Uses the guide's helper, as `read_through`. The argument is the protocol.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setImmediate } = require("node:timers/promises");
const Redis = require("ioredis");
const { Busy, createReadThrough } = require("read_through");
const { SlowDatabase, address, range, waitUntil } = require("./support");

/** What one process has: a connection, and the helper on it. */
function connect(t, helperOptions, options) {
  const redis = new Redis({ ...address, protocol: Number(process.argv[2]), ...options });
  t.after(() => redis.disconnect());
  return [redis, createReadThrough(redis, { waitMs: 60_000, ...helperOptions })];
}

async function loaded(reading, database) {
  assert.equal(await database.finish(), 1);
  return reading;
}

/** Starts readers that arrive one after another. */
async function crowd(read) {
  const readers = [];
  while (readers.length < 50) {
    readers.push(read());
    await setImmediate();
  }
  return readers;
}

test("crowds in several processes load once, and block no connection", async (t) => {
  const processes = range(3).map(() => connect(t));
  for (const row of ["thé", "", null, undefined]) {
    const [key, database] = [`product:crowd:${row}`, new SlowDatabase(row)];
    const readers = [];
    for (const [redis, read] of processes) {
      readers.push(...(await crowd(() => read(key, database.load))));
      assert.equal(await redis.ping(), "PONG");
    }
    await database.finish();
    assert.deepEqual(new Set(await Promise.all(readers)), new Set([row ?? null]));
    assert.equal(database.loads, 1);
  }
});

test("callers that arrive together share one request", async (t) => {
  const [[redis, read], database] = [connect(t), new SlowDatabase("tea")];
  const { mock } = t.mock.method(redis, "call");
  await loaded(Promise.all(range(100).map(() => read("product:shared", database.load))), database);
  const commands = mock.calls.map((call) => call.arguments[0]);
  assert.deepEqual(commands, ["CACHE.GET", "CACHE.FILL"]);
});

test("a failed load passes to the next reader", async (t) => {
  const [[, read], database] = [connect(t), new SlowDatabase(new Error("down"))];
  const failing = assert.rejects(read("product:failing", database.load), /down/);
  await database.waitForALoad();
  const readers = await crowd(() => read("product:failing", database.load));
  database.row = "tea";
  await loaded(failing, database);
  assert.deepEqual(new Set(await loaded(Promise.all(readers), database)), new Set(["tea"]));
});

test("a purge ends a value or an absence", async (t) => {
  const [redis, read] = connect(t);
  for (const row of ["old", null]) {
    const key = `product:tagged:${row}`;
    assert.equal(await read(key, () => row, "shop", "brand"), row);
    assert.equal(await read(key, assert.fail), row);
    await redis.call("CACHE.PURGE", "TAG", "brand");
    assert.equal(await read(key, () => "new"), "new");
  }
});

test("a writer does not join a load that began before its write", async (t) => {
  const [[redis, read], database] = [connect(t), new SlowDatabase("old")];
  const slow = read("product:overtaken", database.load);
  await database.waitForALoad();
  await redis.del("product:overtaken");
  assert.equal(await read("product:overtaken", () => "new"), "new");
  assert.equal(await loaded(slow, database), "old");
  assert.equal(await redis.get("product:overtaken"), "new");
});

test("racing writers each read what they wrote, or something newer", async (t) => {
  let version = 0;
  const load = () => setImmediate(String(version));
  const race = async ([redis, read]) => {
    for (let round = 0; round < 20; round += 1) {
      const written = ++version;
      await redis.del("product:raced");
      assert.ok(Number(await read("product:raced", load)) >= written);
    }
  };
  const processes = range(2).map(() => connect(t));
  await Promise.all(processes.flatMap((it) => range(5).map(() => race(it))));
});

test("a refresh neither delays nor fails its caller", async (t) => {
  const [key, database, errors] = ["product:ageing", new SlowDatabase(new Error("down")), []];
  const [redis, read] = connect(t, { onRefreshError: (error) => errors.push(error.message) });
  await read(key, () => "old");
  await redis.pexpire(key, 1);
  await waitUntil(async () => !(await redis.exists(key)));

  const readers = await crowd(() => read(key, database.load));
  assert.deepEqual(new Set(await Promise.all(readers)), new Set(["old"]));
  assert.equal(await read(key, database.load), "old");
  assert.equal(await database.finish(), 1);
  await waitUntil(() => errors.length > 0);

  database.row = "new";
  assert.equal(await read(key, database.load), "old");
  await database.finish();
  await waitUntil(async () => (await read(key, database.load)) === "new");
  assert.deepEqual([database.loads, errors], [2, ["down"]]);
});

test("a reader that waits in vain is busy", async (t) => {
  const [[, read], database] = [connect(t, { waitMs: 50 }), new SlowDatabase("tea")];
  const slow = read("product:slow", database.load);
  await database.waitForALoad();
  await assert.rejects(read("product:slow", database.load), Busy);
  assert.equal(await loaded(slow, database), "tea");
});

test("the connection's prefix applies, as it does to a delete", async (t) => {
  const [redis, read] = connect(t, {}, { keyPrefix: "product:", enableAutoPipelining: true });
  await read("prefixed", () => "old");
  assert.equal(await redis.del("prefixed"), 1);
  assert.equal(await read("prefixed", () => "new"), "new");
});
