// A pod of the tenants' benchmark:  pod.js URL NAMESPACE GROUP MAX HANDLER_MS. MAX is each tenant's limit for a second, or 0 for none.
// It sends a message once it runs, and answers each message with what it has handled so far.
import { setTimeout as sleep } from 'node:timers/promises';
import { ConsumerGroup, Handle } from 'nestjs-streambus';
import { startApp } from '../contenders/bus-app.js';
import { Sold } from '../contenders/bus-events.js';
import { now, type Payload } from '../workload.js';

export interface Handled {
  count: number;
  firstAt: number;
  lastAt: number;
  /** When the noisy tenant's runs started, and how long the quiet one's events took. */
  noisyStarts: number[];
  quietMs: number[];
}

const [url, namespace, group, max, handlerMs] = process.argv.slice(2) as [string, string, string, string, string];
const handled: Handled = { count: 0, firstAt: 0, lastAt: 0, noisyStarts: [], quietMs: [] };
const rateLimit = Number(max) > 0 ? { max: Number(max), per: '1s', by: ({ country }: Sold) => country } : undefined;
const waitMs = Number(handlerMs);

@ConsumerGroup(group, { rateLimit })
class Billing {
  @Handle(Sold) sold({ country, sentAt }: Sold & Pick<Payload, 'sentAt'>): Promise<void> | undefined {
    handled.lastAt = now();
    if (handled.count++ === 0) handled.firstAt = handled.lastAt;
    if (country === 'noisy') handled.noisyStarts.push(handled.lastAt);
    if (sentAt !== undefined) handled.quietMs.push(handled.lastAt - sentAt);
    return waitMs > 0 ? sleep(waitMs) : undefined;
  }
}

const app = await startApp({ url, namespace }, [Billing]);
process.on('message', () => process.send!(handled));
process.once('disconnect', () => void app.close());
process.send!('running');
