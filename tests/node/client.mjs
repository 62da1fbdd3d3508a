// Generates types from the OpenAPI document, compiles a client against them, and has it send an event.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import openapiTS, { astToString } from 'openapi-typescript';

const packages = fileURLToPath(new URL('../../node_modules', import.meta.url));
const folder = mkdtempSync(`${packages}/.client-`);
try {
  writeFileSync(`${folder}/api.d.mts`, astToString(await openapiTS(new URL(`${process.argv[2]}/openapi.json`))));
  writeFileSync(`${folder}/send.mts`, `
    import createClient from 'openapi-fetch';
    import type { paths } from './api.mjs';
    const client = createClient<paths>({ baseUrl: '${process.argv[2]}', headers: { authorization: 'Bearer ${process.env.BULLHOOK_SEND_KEY}' } });
    const { data } = await client.POST('/v1/events', { body: { type: 'order.paid', payload: { id: 42 }, delay: '10ms' } });
    // @ts-expect-error: an event has a type
    const { error } = await client.POST('/v1/events', { body: { payload: 1 } });
    console.log(JSON.stringify({ id: data?.id, refusal: error?.status }));
  `);
  const node = (...words) => execFileSync(process.execPath, words, { stdio: 'inherit', cwd: folder });
  node(`${packages}/typescript-7/bin/tsc`, '--ignoreConfig', '--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'esnext', 'send.mts');
  node('send.mjs');
} finally {
  rmSync(folder, { recursive: true });
}
