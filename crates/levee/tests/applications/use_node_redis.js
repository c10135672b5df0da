// Uses node-redis with its client-side cache.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { BasicClientSideCache, createClient } = require("redis");
const { address, range, waitUntil } = require("./support");

async function connect(t, options) {
  const client = await createClient({ socket: address, RESP: 3, ...options }).connect();
  t.after(() => client.destroy());
  return client;
}

test("a cached reply is used until its key changes", async (t) => {
  const cache = new BasicClientSideCache();
  const [reader, writer] = [await connect(t, { clientSideCache: cache }), await connect(t)];
  await writer.set("price", "1");
  for (const n of range(10)) {
    assert.equal(await reader.get("price"), "1", `read ${n}`);
  }
  assert.deepEqual([cache.stats().missCount, cache.stats().hitCount], [1, 9]);

  await writer.incr("price");
  await waitUntil(async () => (await reader.get("price")) === "2");
  await writer.flushAll();
  await waitUntil(async () => (await reader.get("price")) === null);
});

test("a cache that races with a writer ends up with the last value", async (t) => {
  const reader = await connect(t, { clientSideCache: new BasicClientSideCache() });
  const writer = await connect(t);
  for (const n of range(300)) {
    await Promise.all([writer.set("n", `${n}`), reader.get("n"), writer.append("n", "!")]);
    await waitUntil(async () => (await reader.get("n")) === `${n}!`);
  }
});
