const assert = require("node:assert/strict");
const { range } = require("../support");
const { browse, fill } = require("./support");

browse(async ({ page, dialog, redis, visit, click, field, see, confirm, screenshot }) => {
  const panel = page.getByRole("region", { name: "The open key" });
  const shown = () => panel.getByRole("group", { name: "Value" }).textContent();
  async function open(key) {
    await field("Search").fill(key);
    await click("Search");
    await click(key);
    await see(key, panel);
  }
  await fill(redis, "filler:", 20_000);
  await redis.set("json", '{"id":12345678901234567890,"tags":["a\\"}",{}],"id":1.10}');
  await redis.set("binary", Buffer.from("levee\0\xff", "latin1"));
  await redis.set("App\\Models\\User:1", "text");
  await redis.hset("hash", "cart", '{"items":[1]}', "avatar", Buffer.from([0, 255]));
  await redis.rpush("list", ...range(150).map((n) => `job-${n}`));
  await redis.sadd("set", "member");
  await redis.zadd("zset", 2.5, "runner-up");
  await redis.xadd("stream", "7-1", "kind", "order");
  await redis.call("BF.ADD", "bloom", "item");

  await visit(/^Keys/);
  await see(/keys so far/);
  await field("Search").fill("*:1999[0-9]");
  await click("Search");
  await see(/^10 keys$/);
  await redis.set("page?id[]=1&x", "v");
  await field("Search").fill("page?id[");
  await click("Search");
  await see("page?id[]=1&x");
  await field("Search").fill("Models\\User");
  await click("Search");
  await see("App\\Models\\User:1");
  await field("Search").fill("");
  await field("Type").selectOption("Sorted set");
  await click("Search");
  await see(/^1 key$/);
  await field("Type").selectOption("Any");

  await open("json");
  const lines = ["{", '  "id": 12345678901234567890,', '  "tags": [', '    "a\\"}",', "    {}"];
  assert.equal(await shown(), [...lines, "  ],", '  "id": 1.10', "}"].join("\n"));
  await panel.getByLabel("As stored").check();
  assert.equal(await shown(), await redis.get("json"));
  await open("binary");
  assert.match(await shown(), /^000000 {2}6c 65 76 65 65 00 ff +levee\.\.$/);
  await screenshot("binary");
  await open("hash");
  await see("0x00ff", panel);
  await panel.getByText('{"items":[1]}').click();
  assert.match(await shown(), /"items": \[\n {4}1/);
  await screenshot("hash");
  for (const [key, text] of Object.entries({
    set: "member",
    zset: "runner-up",
    stream: "7-1",
    bloom: "Capacity",
    list: "job-99",
  })) {
    await open(key);
    await see(text, panel);
  }
  await click("Show more");
  await see("job-149", panel);

  await click("Change lifetime…");
  await field("Expire in").fill("1.5");
  await field("Unit").selectOption("hours");
  await see("will be dropped in 1h 30m", dialog);
  await confirm("Change the lifetime");
  assert.ok(Math.abs((await redis.ttl("list")) - 5400) < 300);
  await see(/1h 2\dm|1h 30m/, panel);
  await page.reload();
  await click("Change lifetime…");
  await field("Unit").selectOption("No expiry");
  await confirm("Change the lifetime");
  assert.equal(await redis.ttl("list"), -1);

  await click("Delete…");
  await see("a list of 150 elements, from database 0", dialog);
  await confirm("Cancel");
  assert.equal(await redis.exists("list"), 1);
  await click("Delete…");
  await confirm("Delete the key");
  assert.equal(await redis.exists("list"), 0);
  await see("No key matches");
});
