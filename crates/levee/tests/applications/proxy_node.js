// ioredis and node-redis, through a proxy with a password and the hash tag `{}`.

const assert = require("node:assert/strict");
const Redis = require("ioredis");
const { createClient } = require("redis");
const { address, range } = require("./support");

const password = "sesame";
const keys = range(50).map((n) => `js:${n}`);

async function main() {
  for (const version of [2, 3]) {
    const io = new Redis({ ...address, password, connectionName: "app", protocol: version });
    await Promise.all(keys.map((key) => io.set(key, key)));
    assert.deepEqual(await io.mget(keys), keys);
    const results = await io.multi().del("{a}:n").incr("{a}:n").exec();
    assert.deepEqual(results[1], [null, 1]);
    await io.quit();

    const client = await createClient({ socket: address, password, RESP: version }).connect();
    assert.deepEqual(await client.mGet(keys), keys);
    assert.deepEqual(await client.multi().incr("{a}:n").get("{a}:n").exec(), [2, "2"]);
    assert.equal(await client.del(keys), keys.length);
    await client.close();
  }
}

main();
