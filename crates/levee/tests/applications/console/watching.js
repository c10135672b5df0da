const assert = require("node:assert/strict");
const { once } = require("node:events");
const { range, waitUntil } = require("../support");
const { browse } = require("./support");

browse(async ({ page, dialog, redis, visit, click, field, see, confirm, screenshot }) => {
  // The load finds half of the keys that it reads.
  const chart = (title) => page.locator(".chart").filter({ hasText: title });
  await see(/^(4\d|5\d)(\.\d)?%$/, chart("Hit ratio").locator(".legend"));
  await see(/^[\d.]+ [µm]s$/, chart("Latency").locator(".legend"));
  await see(/^[\d.]+ [kM]B$/, chart("Memory").locator(".legend"));
  const picture = () =>
    chart("Requests")
      .locator("canvas")
      .evaluate((it) => it.toDataURL());
  const first = await picture();
  await waitUntil(async () => (await picture()) !== first);
  await field("Time shown").getByLabel("1 hour").check();

  // One key alone would go unnoticed if it shared a cell with one that the load keeps missing.
  for (const key of range(6).map((n) => `report:${n}`)) {
    const reads = range(40).map(() => ["get", key]);
    await redis.pipeline([...reads, ...range(40).map(() => ["set", key, "v"])]).exec();
  }
  await page.getByRole("link", { name: "See what would stop it" }).click();
  await see(/report:\d was loaded 40 times/);
  await see("namespace report prefix report: cache-aside yes");
  await screenshot("advice");
  await click("Apply… report");
  await see("6 keys in no namespace will become a cache", dialog);
  await confirm("Create");
  await see("Nothing to advise");
  assert.match((await redis.call("CACHE.NAMESPACE", "GET", "report")).join(" "), /cache-aside yes/);

  await redis
    .multi()
    .set("whale", "v")
    .select(3)
    .set("whale", "v".repeat(3 << 20))
    .select(0)
    .exec();
  await visit("Hot and big keys");
  await see("load:hot");
  await click("Find big keys");
  await page.getByRole("link", { name: "whale" }).first().click();
  await click("Database 3: 3 MB");
  await see("This is only the beginning of 3 MB");

  await redis.config("SET", "slowlog-log-slower-than", 5000);
  await redis.eval("for i = 1, 3e6 do end", 0, "two words");
  await visit("Slow log");
  await see('"for i = 1, 3e6 do end" 0 "two words"');

  const stuck = redis.duplicate({ connectionName: "stuck", retryStrategy: null });
  const ended = Promise.all([once(stuck, "end"), assert.rejects(stuck.blpop("queue", 0))]);
  await visit("Clients");
  await field("Filter by address, name, user or command").fill("stuck");
  await see("Blocked");
  await see(/^1 client$/);
  await page.getByRole("button", { name: /^Disconnect/ }).click();
  await see("named stuck", dialog);
  await confirm("Disconnect");
  await ended;
  await see("No client matches");

  await visit("Overview");
  await page.route("**/api/**", (route) => route.abort());
  await see("The server cannot be reached");
  await page.unroute("**/api/**");
  await see("In the last minute it answered");
});
