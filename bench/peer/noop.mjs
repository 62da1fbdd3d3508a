// Node's BullMQ with nothing added: it fills a queue, or works it with a handler that does nothing.
//   REDIS_URL=… node noop.mjs fill COUNT
//   REDIS_URL=… node noop.mjs work
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';

const connection = new Redis(String(process.env.REDIS_URL), { maxRetriesPerRequest: null });

if (process.argv[2] === 'fill') {
  const queue = new Queue('jobs-noop', { connection, prefix: '{bullhook}' });
  for (let added = 0; added < Number(process.argv[3]); added += 1000) {
    await queue.addBulk(Array.from({ length: 1000 }, () => ({ name: 'noop', data: null, opts: { removeOnComplete: true } })));
  }
  await connection.quit();
} else {
  new Worker('jobs-noop', async () => {}, { connection, prefix: '{bullhook}', concurrency: 100 });
}
