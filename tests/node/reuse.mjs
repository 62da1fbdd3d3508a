// Uses the same job ids again and again, in two queues of the same name, and prints how many jobs that made.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import Redis from 'ioredis';

const connection = new Redis(process.env.REDIS_URL);
const queues = ['bull', 'other'].map((prefix) => new Queue('emails', { connection, prefix }));
const jobs = ['user-1', 'user-2'].map((jobId) => ({ name: 'digest', data: {}, opts: { jobId, removeOnComplete: true } }));

let count = 0;
for (let round = 0; round < 2; round++) {
  const added = (await Promise.all(queues.map((queue) => queue.addBulk(jobs)))).flat();
  for (const job of added) {
    while ((await job.getState()) !== 'unknown') await sleep(20);
  }
  count += added.length;
}
console.log(count);
process.exit(0);
