// Caches a slow query through ioredis, and prints what came of it. It knows nothing of levee, and
// runs on Redis too. The arguments are a scenario and the lifetime of a value in seconds.

const assert = require("node:assert/strict");
const { setTimeout } = require("node:timers/promises");
const Redis = require("ioredis");
const { SlowDatabase, address, range, waitUntil } = require("./support");

const KEY = "product:1";
const READERS = 25;
const [scenario, lifetimeSeconds] = process.argv.slice(2);

const database = new SlowDatabase("old");
// Each stands for a process, all of whose requests share it.
const connections = range(4).map(() => new Redis(address));
const [redis] = connections;
const admin = new Redis(address);

async function read(connection) {
  let value = await connection.get(KEY);
  if (value === null) {
    value = await database.load();
    await connection.set(KEY, value, "EX", lifetimeSeconds);
  }
  return value;
}

const scenarios = {
  /** The loads when every request of every process misses at once. */
  async cold_key() {
    const reads = connections.flatMap((connection) => range(READERS).map(() => read(connection)));
    await waitUntil(async () => {
      const blocked = Number((await admin.info("clients")).match(/blocked_clients:(\d+)/)[1]);
      return database.loads + blocked * READERS === reads.length;
    });
    await database.finish();
    assert.deepEqual(new Set(await Promise.all(reads)), new Set(["old"]));
    return database.loads;
  },

  /** The loads at the end of each of two lives, during which no reader may wait. */
  async hot_key() {
    let born = performance.now();
    await Promise.all([read(redis), database.finish()]);
    let isStopping = false;
    const [reads, loads] = [range(READERS).fill(0), []];
    const readers = range(READERS).map(async (reader) => {
      while (!isStopping) {
        assert.equal(await read(redis), "old");
        reads[reader] += 1;
        await setTimeout(5);
      }
    });
    for (const isLast of [false, true]) {
      await database.waitForALoad();
      assert.ok(performance.now() - born > 500, "it was reloaded while it was young");
      const before = [...reads];
      const onward = () => reads.filter((count, reader) => count > before[reader] + 2).length;
      await waitUntil(() => onward() + database.underWay.length >= READERS);
      [isStopping, born] = [isLast, performance.now()];
      loads.push(await database.finish());
    }
    await Promise.all(readers);
    return `[${loads.join(", ")}]`;
  },

  /** What is read after an update that overtook a load, and what is then cached. */
  async delete_during_load() {
    const slow = read(redis);
    await database.waitForALoad();
    database.row = "new";
    await redis.del(KEY);
    await database.finish();
    assert.equal(await slow, "old");

    database.load = () => database.row;
    return `${await read(redis)} ${await redis.get(KEY)}`;
  },
};

scenarios[scenario]().then((result) => {
  console.log(String(result));
  [...connections, admin].forEach((connection) => connection.disconnect());
});
