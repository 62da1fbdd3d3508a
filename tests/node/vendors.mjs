// Says which keys verify each request by its vendor's library, and whether the first does by Standard Webhooks'.
import { createPublicKey, verify } from 'node:crypto';
import { verify as verifyGitHub } from '@octokit/webhooks-methods';
import { Webhook as Standard } from 'standardwebhooks';
import Stripe from 'stripe';
import { Webhook as Svix } from 'svix';

/** @typedef {{scheme: string, header: string | null, headers: Record<string, string>, body: string, keys: string[]}} Request */

/** @param {() => unknown} check */
function passes(check) {
  try {
    check();
    return true;
  } catch {
    return false;
  }
}

/** @type {Record<string, (request: Request, key: string) => boolean | Promise<boolean>>} */
const verifiers = {
  svix({ headers, body }, key) {
    const own = Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith('svix-')));
    return passes(() => new Svix(key).verify(body, own));
  },
  github: ({ header, headers, body }, key) => verifyGitHub(key, body, headers[header?.toLowerCase() ?? 'x-hub-signature-256']),
  stripe: ({ header, headers, body }, key) =>
    passes(() => Stripe.webhooks.constructEvent(body, headers[header?.toLowerCase() ?? 'stripe-signature'], key)),
  ed25519({ headers, body }, key) {
    const x = Buffer.from(key.slice('whpk_'.length), 'base64').toString('base64url');
    const publicKey = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
    const signed = Buffer.from(`${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`);
    return headers['webhook-signature']
      .split(' ')
      .some((entry) => entry.startsWith('v1a,') && verify(null, signed, publicKey, Buffer.from(entry.slice(4), 'base64')));
  },
};

/** @param {Request} request */
async function judge(request) {
  const { scheme, headers, body, keys } = request;
  const verdicts = await Promise.all(keys.map((key) => verifiers[scheme](request, key)));
  const standard = keys[0].startsWith('whsec_') ? new Standard(keys[0]) : new Standard(Buffer.from(keys[0]), { format: 'raw' });
  return { scheme, verdicts, standard: passes(() => standard.verify(body, headers)) };
}

console.log(JSON.stringify(await Promise.all(JSON.parse(process.argv[2]).map(judge))));
