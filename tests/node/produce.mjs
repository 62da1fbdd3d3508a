// Fills a queue as a Node app would, asks for a shift, and prints what became of each job.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import Redis from 'ioredis';

const connection = new Redis(process.env.REDIS_URL);
const emails = new Queue('emails', { connection });

const added = [
  await emails.add('whenever', {}, { priority: 9 }),
  await emails.add('urgent', {}, { priority: 1 }),
  await emails.add('welcome', {}),
  await emails.add('digest', {}, { jobId: 'a.b' }),
  await emails.add('odd', { z: '\ud800', a: 1e30 }),
  await emails.add('delayed', {}, { delay: 1500 }),
  await emails.add('jitter', {}, { attempts: 3, backoff: { type: 'exponential', delay: 400, jitter: 0.5 } }),
  await emails.add('fraction', {}, { attempts: 3, backoff: { type: 'fixed', delay: 10.5 }, removeOnComplete: true }),
  await emails.add('loose', {}, { attempts: '3', delay: -500 }),
  await emails.add('doomed', {}, { attempts: 2, backoff: 10 }),
  await emails.add('custom', {}, { attempts: 2, backoff: { type: 'lunar' } }),
];
await fetch(`${process.argv[2]}/v1/wake`, { method: 'POST', headers: { authorization: `Bearer ${process.env.BULLHOOK_SEND_KEY}` } });

const report = {};
for (const job of added) {
  while (!['completed', 'failed', 'unknown'].includes(await job.getState())) await sleep(50);
  const { attemptsMade, returnvalue, failedReason, processedOn } = (await job.queue.getJob(job.id)) ?? {};
  report[job.name] = { state: await job.getState(), attemptsMade, returnvalue, failedReason, waited: processedOn - job.timestamp };
}
console.log(JSON.stringify(report));
process.exit(0);
