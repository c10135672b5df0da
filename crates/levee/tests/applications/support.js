// What the JavaScript programs share. Each is given an empty server on `REDIS_PORT`.

const assert = require("node:assert/strict");
const { setTimeout } = require("node:timers/promises");

// Only a failing check waits this long, even on a busy machine.
const PATIENCE_MS = 60_000;

exports.address = { host: "127.0.0.1", port: Number(process.env.REDIS_PORT) };

exports.waitUntil = async (condition) => {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "gave up waiting");
    await setTimeout(5);
  }
};

exports.range = (length) => Array.from({ length }, (_, n) => n);

/** One row. A load reads it at once, but resolves only at the next `finish`. */
exports.SlowDatabase = class {
  loads = 0;
  underWay = [];

  constructor(row) {
    this.row = row;
  }

  load = async () => {
    const { row } = this;
    this.loads += 1;
    await new Promise((resolve) => this.underWay.push(resolve));
    if (row instanceof Error) throw row;
    return row;
  };

  waitForALoad() {
    return exports.waitUntil(() => this.underWay.length > 0);
  }

  /** Ends the loads that are under way, once there is one, and counts them. */
  async finish() {
    await this.waitForALoad();
    const ended = this.underWay.splice(0);
    ended.forEach((resolve) => resolve());
    return ended.length;
  }
};
