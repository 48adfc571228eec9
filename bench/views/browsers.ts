// The browsers of feeds.ts:  browsers.js ORIGIN READING STALLED
// It sends a message once all are connected. Told how many events there were, it exits with 0 if all that read get them in order.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { waitForZero } from '../wait.js';

const [origin, reading, stalled] = process.argv.slice(2);
const open = async (path: string) => ((await once(get(`${origin}/${path}`), 'response')) as [IncomingMessage])[0];

const counts: { next: number }[] = [];
for (let n = 0; n < Number(stalled); n++) await open('stalled');
for (let n = 0; n < Number(reading); n++) {
  const count = { next: 0 };
  counts.push(count);
  createInterface({ input: await open('reading') }).on('line', (line) => {
    if (line.startsWith('data: {"n":') && parseInt(line.slice('data: {"n":'.length), 10) !== count.next++)
      process.exit(1);
  });
}
process.send!('connected');
const [total] = (await once(process, 'message')) as [number];
await waitForZero('browsers that lack events', () => counts.filter(({ next }) => next !== total).length);
process.exit(0);
