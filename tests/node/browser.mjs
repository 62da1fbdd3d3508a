// Uses the dashboard and the portal as people would, and prints what it saw.
import { chromium } from 'playwright-core';

const [executablePath, url, token, receiver] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ['--disable-quic', '--disable-gpu', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] });
const seen = { problems: [], secrets: [] };

async function open(key, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  page.on('dialog', (dialog) => (dialog.type() === 'confirm' ? dialog.accept() : seen.problems.push('a payload ran as script')));
  page.on('pageerror', (error) => seen.problems.push(error.message));
  page.on('console', (line) => line.text().includes('Content Security Policy') && seen.problems.push(line.text()));
  page.on('request', (request) => request.url().startsWith(url) || seen.problems.push(request.url()));
  await page.goto(`${url}/ui#token=${key}`, { waitUntil: 'commit' });
  await heading(page, 'Overview');
  return page;
}
const heading = (page, name) => page.getByRole('heading', { level: 1, name }).waitFor().then(() => page.waitForLoadState());
const press = (page, name) => page.getByRole('button', { name }).or(page.getByRole('link', { name })).first().click();

const operator = await open(process.env.BULLHOOK_API_KEY);
await operator.keyboard.press('Tab');
if ((await operator.locator(':focus').innerText()) !== 'Skip to the content') seen.problems.push('no skip link');
await operator.getByRole('searchbox').fill('order 17');
await operator.keyboard.press('Enter');
await heading(operator, 'Events');
await operator.locator('tbody a').first().click();
await heading(operator, /^a$/);
seen.timeline = await operator.locator('main').innerText();
await press(operator, 'Dead letters');
await press(operator, 'Replay all');
seen.counted = await operator.locator('.total').innerText();
await press(operator, 'Replay 1,200');
await operator.getByRole('link', { name: 'Done' }).waitFor();
seen.replayed = await operator.locator('.total').innerText();

await operator.setViewportSize({ width: 375, height: 700 });
for (const page of ['overview', 'endpoints', 'events', 'jobs', 'dead-letters', 'edit-endpoint']) {
  const answer = await operator.goto(`${url}/ui/${page}`);
  if (!answer.ok() || (await operator.evaluate('document.documentElement.scrollWidth')) > 375) seen.problems.push(`${page} on a phone`);
}
await press(operator, 'Sign out');
await operator.getByLabel('API key or portal token').waitFor();

const customer = await open(token, { colorScheme: 'dark' });
await press(customer, 'Add the first');
await customer.getByLabel('URL').fill('https://10.0.0.1/');
await customer.getByLabel('Headers').fill('X-Shop: 17');
await press(customer, 'Save');
await customer.getByRole('alert').filter({ hasText: 'url:' }).waitFor();
await customer.getByLabel('URL').fill(`${receiver}-typo`);
await press(customer, 'Save');
seen.secrets.push(await customer.locator('.secret').innerText());
await press(customer, 'Rotate the secret');
seen.secrets.push(await customer.locator('.secret', { hasNotText: seen.secrets[0] }).innerText());
await press(customer, 'Edit');
await customer.getByLabel('URL').fill(receiver);
await press(customer, 'Save');
await press(customer, 'Send a test event');
await heading(customer, 'endpoint.test');
while (!(await customer.getByRole('button', { name: 'Send again' }).count())) await customer.reload();
await Promise.all([customer.waitForResponse((answer) => answer.status() === 303), press(customer, 'Send again')]);

await browser.close();
console.log(JSON.stringify(seen));
