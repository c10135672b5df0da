// Runs BullMQ queues and their workers.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const { address: connection, range, waitUntil } = require("./support");

// Has one of BullMQ's objects closed when the test ends, and its errors fail the test.
function own(t, object) {
  object.on("error", assert.ifError);
  t.after(() => object.close());
  return object;
}

const newQueue = (t) => own(t, new Queue(t.name, { connection }));
const newWorker = (t, processor, options) =>
  own(t, new Worker(t.name, processor, { connection, ...options }));
const newEvents = (t) => own(t, new QueueEvents(t.name, { connection, lastEventId: "0" }));
const jobs = (count) => range(count).map((n) => ({ name: "job", data: { n } }));
const completed = (queue, count) =>
  waitUntil(async () => (await queue.getCompletedCount()) === count);

test("several workers do each job once", async (t) => {
  const [queue, done] = [newQueue(t), []];
  range(3).forEach(() => newWorker(t, async (job) => done.push(job.data.n), { concurrency: 4 }));
  await queue.addBulk(jobs(500));
  await completed(queue, 500);
  assert.deepEqual(
    done.sort((a, b) => a - b),
    range(500),
  );
  await waitUntil(async () => (await queue.getWorkers()).length === 3);
  assert.equal((await queue.clean(0, 1000, "completed")).length, 500);
});

test("jobs run in other processes, and events report on them", async (t) => {
  const [queue, events, progress] = [newQueue(t), newEvents(t), []];
  events.on("progress", ({ data }) => progress.push(data));
  newWorker(t, require.resolve("./bullmq_processor"), { concurrency: 2 });
  const added = await queue.addBulk(jobs(6));
  const results = await Promise.all(added.map((job) => job.waitUntilFinished(events)));
  assert.deepEqual(
    results.map(({ square }) => square),
    [0, 1, 4, 9, 16, 25],
  );
  assert.ok(results.every(({ pid }) => pid !== process.pid));
  await waitUntil(() => progress.length === 6);
  assert.deepEqual(progress, Array(6).fill(50));
});

test("priorities decide the order, and arrival breaks ties", async (t) => {
  const [queue, order] = [newQueue(t), []];
  for (const [name, priority] of Object.entries({ e: 2_000_000, c: 7, b: 1, d: 7, a: 0 })) {
    await queue.add(name, {}, { priority });
  }
  newWorker(t, async (job) => order.push(job.name));
  await completed(queue, 5);
  assert.deepEqual(order, ["a", "b", "c", "d", "e"]);
});

test("a delayed job waits for its time or its promotion", async (t) => {
  const queue = newQueue(t);
  newWorker(t, async (job) => Date.now() - job.timestamp);
  const distant = await queue.add("distant", {}, { delay: 1_000_000 });
  const soon = await queue.add("soon", {}, { delay: 200 });
  await completed(queue, 1);
  assert.ok((await queue.getJob(soon.id)).returnvalue >= 200);
  assert.equal(await distant.getState(), "delayed");
  await distant.promote();
  await completed(queue, 2);
});

test("a job is tried again until its attempts run out", async (t) => {
  const [queue, events] = [newQueue(t), newEvents(t)];
  newWorker(t, async ({ attemptsMade }) => {
    if (attemptsMade < 2) throw new Error(`attempt ${attemptsMade}`);
    return attemptsMade;
  });
  const backoff = { type: "exponential", delay: 20 };
  const patient = await queue.add("patient", {}, { attempts: 3, backoff });
  assert.equal(await patient.waitUntilFinished(events), 2);
  const hasty = await queue.add("hasty", {}, { attempts: 2 });
  await assert.rejects(hasty.waitUntilFinished(events), /attempt 1/);
  assert.deepEqual(await queue.getJobCounts("completed", "failed"), { completed: 1, failed: 1 });
});

test("a parent in a flow runs after its children, and sees their results", async (t) => {
  const [flows, events] = [own(t, new FlowProducer({ connection })), newEvents(t)];
  newWorker(t, async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, n) => sum + n, job.data.n),
  );
  const node = (n, ...children) => ({ name: "sum", queueName: t.name, data: { n }, children });
  const { job } = await flows.add(node(1, node(20, node(300), node(4000)), node(50_000)));
  assert.equal(await job.waitUntilFinished(events), 54_321);
});

test("a rate limit holds across workers", async (t) => {
  const [queue, start] = [newQueue(t), Date.now()];
  range(2).forEach(() => newWorker(t, async () => {}, { limiter: { max: 3, duration: 200 } }));
  await queue.addBulk(jobs(10));
  await completed(queue, 10);
  assert.ok(Date.now() - start >= 3 * 200);
});

test("a scheduler repeats a job, and a duplicate is dropped", async (t) => {
  const [queue, events] = [newQueue(t), newEvents(t)];
  const deduplicated = once(events, "deduplicated");
  await queue.addBulk(jobs(2).map((job) => ({ ...job, opts: { deduplication: { id: "same" } } })));
  await deduplicated;
  await queue.upsertJobScheduler("tick", { every: 100, limit: 3 });
  newWorker(t, async () => {});
  await completed(queue, 1 + 3);
});

test("the job of a worker that has gone is given to another", async (t) => {
  const [queue, events] = [newQueue(t), newEvents(t)];
  const job = await queue.add("job", {});
  const gone = newWorker(t, null, { lockDuration: 50 });
  assert.equal((await gone.getNextJob("token")).id, job.id);
  newWorker(t, async ({ stalledCounter }) => stalledCounter, { stalledInterval: 100 });
  assert.equal(await job.waitUntilFinished(events), 1);
});
