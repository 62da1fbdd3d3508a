import express from 'express';
import { Webhook } from 'standardwebhooks';

const webhook = new Webhook(process.env.PROCESSOR_SECRET ?? '');
const sendWelcome = async (/** @type {unknown} */ data) => ({ sent: data });
const app = express().use(express.json());

// Before: new Worker('emails', (job) => sendWelcome(job.data));
app.post('/jobs/welcome', express.raw({ type: '*/*', limit: '16mb' }), async (request, response) => {
  // If express.json() has parsed the body, this gives back the text that Node's BullMQ stored.
  const body = Buffer.isBuffer(request.body) ? request.body : JSON.stringify(request.body);
  const data = webhook.verify(body, /** @type {Record<string, string>} */ (request.headers));
  response.json(await sendWelcome(data));
});

app.listen(Number(process.env.PORT), '127.0.0.1', () => console.log('listening'));
