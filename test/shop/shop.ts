import { expect } from '@jest/globals';
import { startChild } from '../support/child.js';
import { until } from '../support/until.js';

export async function startShop(env: Record<string, string>) {
  const child = startChild('src/main.ts', { env: { PORT: undefined, ...env } });
  await until('the shop is up', () => child.stdout.includes('Ctrl-C') || child.exit);
  expect(child.stderr).toBe('');
  const url = /The shop is at (\S+)\./.exec(child.stdout)![1]!;

  async function call(path: string, body?: unknown) {
    const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
    const response = await fetch(url + path, body === undefined ? {} : post);
    return { status: response.status, body: (await response.json()) as any };
  }

  /** `ended` rejects if the stream is cut rather than finished. */
  async function watch(lastEventId: string) {
    const { body } = await fetch(`${url}/orders/live`, { headers: { 'last-event-id': lastEventId } });
    const stream = { text: '', ended: Promise.resolve() };
    const sink = new WritableStream({ write: (chunk) => void (stream.text += Buffer.from(chunk).toString()) });
    stream.ended = body!.pipeTo(sink);
    return stream;
  }

  return { child, url, call, watch };
}
