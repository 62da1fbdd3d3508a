// Mounts Bull Board on our queues, and prints what it and BullMQ see there.
import { once } from 'node:events';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { ExpressAdapter } from '@bull-board/express';
import { Queue } from 'bullmq';
import express from 'express';
import Redis from 'ioredis';

const connection = new Redis(process.env.REDIS_URL);
const queues = ['webhooks', 'jobs-log'].map((name) => new Queue(name, { connection, prefix: '{bullhook}' }));
const serverAdapter = new ExpressAdapter();
createBullBoard({ queues: queues.map((queue) => new BullMQAdapter(queue, { readOnlyMode: true })), serverAdapter });
const server = express().use(serverAdapter.getRouter()).listen(0, '127.0.0.1');
await once(server, 'listening');

const board = await (await fetch(`http://127.0.0.1:${server.address().port}/api/queues`)).json();
const [[waiting], [delayed]] = [await queues[0].getWaiting(), await queues[1].getDelayed()];
console.log(JSON.stringify({
  counts: Object.fromEntries(board.queues.map(({ name, counts }) => [name, [counts.waiting, counts.delayed]])),
  waiting: [waiting.name, waiting.data],
  options: [delayed.opts.attempts, delayed.opts.backoff],
}));
process.exit(0);
