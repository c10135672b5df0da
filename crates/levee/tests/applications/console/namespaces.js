const assert = require("node:assert/strict");
const { browse, fill } = require("./support");

browse(async ({ page, dialog, redis, visit, click, field, see, confirm, screenshot }) => {
  const count = async (pattern) => (await redis.keys(pattern)).length;
  const options = (name) => redis.call("CACHE.NAMESPACE", "GET", name);
  await fill(redis, "page:", 300, "v".repeat(10_000));
  await fill(redis, "search:", 20);
  await fill(redis, "pager", 3);
  await redis.mget("page:1", "page:2", "page:3", "page:none");
  await visit("Namespaces");
  const row = page.getByRole("row").filter({ hasText: "page:*" });
  for (const text of ["75%", "of 64 MB", "300"]) await see(text, row);
  await click("page");
  await see("fills_refused", dialog);
  await confirm("Close");

  await click("Purge search");
  await see("This will drop 20 keys", dialog);
  await confirm("Cancel");
  assert.equal(await count("search:*"), 20);
  await click("Purge search");
  await confirm("Drop 20 keys");
  assert.deepEqual([await count("search:*"), await count("page:*")], [0, 300]);

  await redis.call("CACHE.TAG", "page:7", "sale");
  await redis.call("CACHE.TAG", "pager0", "sale");
  await click("Purge…");
  await field("What to purge").getByLabel("By tag").check();
  await field("Tag").fill("sale");
  await click("Review");
  await see("1 key in no namespace will go", dialog);
  await screenshot("purge");
  await confirm("Drop 2 keys");
  assert.equal(await redis.exists("page:7", "pager0", "pager1"), 1);

  // A plan is withdrawn as soon as it no longer matches the fields.
  await click("Purge…");
  await field("What to purge").getByLabel("By prefix").check();
  await field("Prefix").fill("page");
  await click("Review");
  await see("This will drop 301 keys", dialog);
  await field("Prefix").fill("page:29");
  assert.equal(await dialog.getByRole("button", { name: /Drop/ }).count(), 0);
  await dialog.getByRole("button", { name: "Review" }).dblclick({ delay: 150 });
  await see("This will drop 11 keys", dialog);
  assert.equal(await count("page*"), 301);
  await confirm("Drop 11 keys");
  assert.equal(await count("page*"), 290);

  await click("Edit page");
  await field("ttl").fill("5");
  await click("Review");
  await click("Save");
  await see("takes a duration with its unit", dialog);
  await field("ttl").fill(" 5m ");
  await field("maxmemory").fill("1mb");
  await dialog.getByLabel("Also write").check();
  await click("Review");
  await see(/About [\d.]+ MB will be evicted/, dialog);
  await confirm("Save");
  await see("The file has been written");
  assert.match((await options("page")).join(" "), /maxmemory 1048576 priority 40 ttl 5m/);

  await click("New namespace");
  await field("name").fill("pager");
  await field("prefix").fill("pager");
  await field("priority").fill("20");
  await click("Review");
  await see("2 keys in no namespace will become a cache", dialog);
  await confirm("Create");
  await see("pager*");

  await fill(redis, "search:", 5);
  await click("Shed…");
  await see("This will drop 5 keys", dialog);
  await field("Drop everything below priority").fill("40");
  await confirm("Drop 7 keys");
  assert.deepEqual([await count("search:*"), await count("pager*")], [0, 0]);
  assert.ok((await count("page:*")) > 0 && (await redis.exists("load:hot")));

  await click("Edit pager");
  await click("Delete this namespace…");
  await see("stay as ordinary keys", dialog);
  await confirm("Delete the namespace");
  assert.equal(await options("pager"), null);

  await redis.call("CACHE.NAMESPACE", "SET", "inner", "prefix", "page:inner:");
  await fill(redis, "page:inner:", 300, "v".repeat(10_000));
  await click("Edit inner");
  await click("Delete this namespace…");
  await see(/pass to page, and to its quota/, dialog);
  await see(/MB will be evicted, to fit the quota of page/, dialog);
  await confirm("Cancel");
  await click("Shed…");
  await see("This will drop", dialog);
  await redis.call("CACHE.NAMESPACE", "SET", "inner", "priority", "1");
  await click("Drop 0 keys");
  await see("have changed meanwhile", dialog);
  await confirm("Close");
  assert.equal(await count("page:inner:*"), 300);

  await field("Filter by name or prefix").fill("sea");
  await row.waitFor({ state: "detached" });
});
