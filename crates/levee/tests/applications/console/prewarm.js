// Each load of a product waits for an advisory lock, so the test can hold a warming half-way.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { browse } = require("./support");

browse(async ({ page, dialog, redis, visit, click, field, see, confirm, screenshot }) => {
  const held = async () => (await redis.keys("product:*")).sort();
  await visit("Namespaces");
  await click("Prewarm page");
  await see("gives it a query", dialog);
  await confirm("Close");

  await click("Prewarm product");
  await field("Which keys").getByLabel("Paste a list").check();
  await field("Keys").fill("product:1\n\n2");
  await click("Start");
  await see("Line 3 is '2'", dialog);
  await field("Keys").fill(" product:1 \n\nproduct:2\n");
  await click("Start");
  await see("Finished, with 2 keys", dialog);
  await confirm("Close");
  assert.deepEqual(await held(), ["product:1", "product:2"]);

  await click("Prewarm product");
  await field("Which keys").getByLabel("Upload a list").check();
  const buffer = Buffer.from("\ufeffproduct:3\r\n\r\n  product:4\t\r\n");
  await field("File").setInputFiles({ name: "keys.txt", mimeType: "text/plain", buffer });
  await click("Start");
  await see("Finished, with 2 keys", dialog);
  await confirm("Close");
  assert.deepEqual((await held()).slice(2), ["product:3", "product:4"]);

  const psql = spawn(process.env.PSQL, ["-qAtX", "-h", "127.0.0.1", "-U", "levee", "postgres"]);
  try {
    psql.stdin.write("SELECT 'locked' FROM pg_advisory_lock(7);\n");
    await once(psql.stdout, "data");
    await click("Prewarm product");
    await click("Start");
    await see("0 of 2,000 keys", dialog);
    assert.equal(await dialog.getByRole("progressbar").evaluate((bar) => bar.position), 0);
    await screenshot("prewarm");
    await confirm("Close");
    await page.getByRole("progressbar", { name: "Warming product" }).waitFor();
  } finally {
    psql.stdin.end();
  }
  await see("Healthy");
  assert.equal((await held()).length, 2000);
});
