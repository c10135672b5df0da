// Writes through ioredis's Sentinel client, which hides a handover and a death from its caller.

const assert = require("node:assert/strict");
const Redis = require("ioredis");

async function main() {
  const ports = process.env.MEMBER_PORTS.split(" ").map(Number);
  const redis = new Redis({
    sentinels: ports.map((port) => ({ host: "127.0.0.1", port })),
    name: process.env.GROUP,
    failoverDetector: true,
    maxRetriesPerRequest: null,
  });
  redis.on("error", () => {});
  const ask = async (field) => (await redis.info("server")).match(`${field}:(\\d+)`)[1];
  let written = 0;
  const orders = [() => redis.call("FAILOVER"), (id) => process.kill(Number(id), "SIGKILL")];
  for (const order of orders) {
    const old = await ask("process_id");
    await order(old);
    do {
      await redis.sadd("written", written);
      written += 1;
    } while ((await ask("process_id")) === old);
  }
  assert.equal(await redis.scard("written"), written);
  redis.disconnect();
}

main();
