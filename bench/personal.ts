// What personal data and a repair cost:  node scripts/run.mjs bench/personal.ts
import assert from 'node:assert/strict';
import {
  Apply,
  BusAdmin,
  ConsumerGroup,
  EventType,
  Handle,
  Personal,
  Projection,
  type ProjectionContext,
  Projections,
  StreamBus,
} from 'nestjs-streambus';
import { IsEmail } from 'class-validator';
import { launchPostgres } from '../scripts/lib/postgres.mjs';
import { boot, Paid, secondsOf } from './archive/app.js';
import { percentile } from './figures.js';
import { Server } from './server.js';
import { waitForZero } from './wait.js';

const [SUBJECTS, ROUNDS, KEY_EVENTS] = [100_000, 3, 100];
const [server, postgres] = [await Server.start(), await launchPostgres()];
const placeOf = (namespace: string) => ({ redis: server.url, database: postgres.url, namespace, keys: true });
const options = { topic: 'payments', key: 'account', businessId: 'paymentId' } as const;

@EventType('plain', options)
class Plain extends Paid {
  @IsEmail() email = `${this.account}@example.com`;
}

@EventType('personal', { ...options, subject: 'account' })
class WithPersonal extends Paid {
  @Personal() @IsEmail() email = `${this.account}@example.com`;
}

/** Every subject has two events. At the first it is new to the publisher, and to the consumer, which is another application. */
async function rates(Event: typeof Plain, namespace: string): Promise<Record<string, number>> {
  let left = 0;
  @ConsumerGroup('mailing')
  class Mailing {
    @Handle(Event) handle({ account, email }: Plain): void {
      if (email.startsWith(account)) left--;
    }
  }
  const [publisher, consumer] = [await boot(placeOf(namespace), {}), await boot(placeOf(namespace), {}, [Mailing])];
  const [bus, admin] = [publisher.get(StreamBus), publisher.get(BusAdmin)];
  const found: Record<string, number> = {};
  for (const [pass, subjects] of ['new', 'known'].entries()) {
    await admin.pause('mailing');
    left = SUBJECTS;
    const eventOf = (n: number) => new Event(`key-${n}`, pass * SUBJECTS + n);
    const publishing = await secondsOf(async () => {
      for (let first = 0; first < SUBJECTS; first += 1_000)
        await bus.publishAll(Array.from({ length: 1_000 }, (_, n) => eventOf(first + n)));
    });
    const consuming = await secondsOf(() => admin.resume('mailing').then(() => waitForZero('events', () => left)));
    found[`publishing for ${subjects} subjects`] = SUBJECTS / publishing;
    found[`consuming for ${subjects} subjects`] = SUBJECTS / consuming;
  }
  await Promise.all([publisher.close(), consumer.close()]).then(() => server.flush());
  return found;
}

@Projection('balances', { perKey: true })
class Balances {
  @Apply(Paid) async paid({ account, pence }: Paid, { view }: ProjectionContext): Promise<void> {
    view.set(account, ((await view.get<number>(account)) ?? 0) + pence);
  }
}

/** Each key's events are spread over the whole topic. */
async function repairMs(events: number): Promise<number> {
  const app = await boot(placeOf(`repair-${events}`), {}, [Balances]);
  await app.publish(0, events, (n) => `key-${n % (events / KEY_EVENTS)}`);
  await waitForZero('events to project', async () => (await app.get(BusAdmin).status()).projections[0]!.lag);
  const times: number[] = [];
  for (let key = 0; key < 60; key++) {
    const repair = async () =>
      assert.deepEqual(await app.get(Projections).repair('balances', `key-${key}`), {
        read: KEY_EVENTS,
        applied: KEY_EVENTS,
        skipped: 0,
        changed: 0,
      });
    times.push(1_000 * (await secondsOf(repair)));
  }
  await app.close().then(() => server.flush());
  return percentile(times, 50);
}

try {
  const rounds: Record<'plain' | 'personal', Awaited<ReturnType<typeof rates>>>[] = [];
  for (let n = 0; n < ROUNDS; n++)
    rounds.push({ plain: await rates(Plain, `plain-${n}`), personal: await rates(WithPersonal, `personal-${n}`) });
  for (const work of Object.keys(rounds[0]!.plain)) {
    const rate = percentile(
      rounds.map(({ personal }) => personal[work]!),
      50,
    );
    const ratio = percentile(
      rounds.map(({ plain, personal }) => personal[work]! / plain[work]!),
      50,
    );
    console.log(`With one personal field, ${work}: ${rate.toFixed(0)} events/s, ${ratio.toFixed(2)} of the plain rate`);
  }
  for (const events of [10_000, 1_000_000])
    console.log(`A repair among ${events} events: ${(await repairMs(events)).toFixed(1)} ms`);
} finally {
  await Promise.all([server.stop(), postgres.stop()]);
}
