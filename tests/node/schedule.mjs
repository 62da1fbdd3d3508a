// Sets job schedulers as a Node app would, and prints what is left of them once they have had their ticks.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import Redis from 'ioredis';

const reports = new Queue('reports', { connection: new Redis(process.env.REDIS_URL) });
const data = { z: 1, a: 1e30 };
const retried = { attempts: 2, backoff: 10, removeOnComplete: true };

for (const [name, repeat, opts] of [
  ['cron', { pattern: '* * * * * *', limit: 3 }, retried],
  ['every', { every: 500, limit: 3 }, retried],
  ['once', { every: 500, limit: 1 }, retried],
  ['step', { pattern: '0/1 * * * * *', tz: 'europe/paris', limit: 3 }, { ...retried, backoff: { type: 'fixed', delay: 10 } }],
]) {
  await reports.upsertJobScheduler(name, repeat, { name, data, opts });
}

// A yearly tick is run early, as from Bull Board, and its successor too. The third would be past the end.
const endDate = Date.UTC(new Date().getUTCFullYear() + 2, 0, 2);
await reports.upsertJobScheduler('promoted', { pattern: '0 0 1 1 *', tz: 'UTC', endDate }, { name: 'promoted', data, opts: retried });
for (let promoted = 0, last = 0; promoted < 3; await sleep(50)) {
  const { next } = await reports.getJobScheduler('promoted');
  if (next > last) {
    await (await reports.getJob(`repeat:promoted:${next}`)).promote();
    [promoted, last] = [promoted + 1, next];
  }
}

const pending = () => reports.getJobCountByTypes('waiting', 'active', 'delayed');
while (await pending()) await sleep(50);
console.log(JSON.stringify(await reports.getJobCounts('completed', 'failed')));
process.exit(0);
