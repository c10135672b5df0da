// What a BullMQ worker runs in processes of its own.

module.exports = async (job) => {
  await job.updateProgress(50);
  return { square: job.data.n ** 2, pid: process.pid };
};
