// Adds jobs to the queue `emails` with BullMQ 5. Argument: JSON, a list of `[count, name, data, options]`.
import { Queue } from 'bullmq-5';

const { hostname: host, port } = new URL(process.env.REDIS_URL);
const emails = new Queue('emails', { connection: { host, port: Number(port) } });
const jobs = JSON.parse(process.argv[2]).flatMap(([count, name, data, opts]) => Array(count).fill({ name, data, opts }));
const ids = [];
for (const { name, data, opts } of jobs) ids.push((await emails.add(name, data, opts)).id);
console.log(JSON.stringify(ids));
process.exit(0);
