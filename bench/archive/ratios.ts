// What an archive in the background costs:  node scripts/run.mjs bench/archive/ratios.ts
import { BusAdmin, Projections } from 'nestjs-streambus';
import { launchPostgres } from '../../scripts/lib/postgres.mjs';
import { startChild } from '../../test/support/child.js';
import { percentile } from '../figures.js';
import { Server } from '../server.js';
import { waitForZero } from '../wait.js';
import { type App, BalancesInRedis, boot, type Place, secondsOf } from './app.js';
const EVENTS = 100_000;
const ROUNDS = 3;
const COLD = { archive: 'background', retention: { maxAge: '1ms' } } as const;

const [server, postgres] = [await Server.start(), await launchPostgres()];
const placeOf = (namespace: string) => ({ redis: server.url, database: postgres.url, namespace });
const rateOf = async (work: () => Promise<unknown>) => EVENTS / (await secondsOf(work));

async function using<Result>(booting: Promise<App>, work: (app: App) => Promise<Result>): Promise<Result> {
  const app = await booting;
  return work(app).finally(app.close);
}

async function publishNewKeys(app: App): Promise<number> {
  const rate = await rateOf(() => app.publish(1_000, 1_000 + EVENTS, (n) => `key-${n}`));
  const { archive } = await app.status();
  if (archive) console.log(`${archive.lag} of ${EVENTS} events were left to archive when publishing ended.`);
  return rate;
}

async function rebuild(app: App): Promise<number> {
  await waitForZero('events to project', async () => (await app.get(BusAdmin).status()).projections[0]!.lag);
  return rateOf(async () => {
    const { applied } = await app.get(Projections).rebuild('balances');
    if (applied !== EVENTS) throw new Error(`A rebuild applied ${applied} events.`);
  });
}

/** Publishes while another process archives. */
async function besideArchiver(place: Place): Promise<number> {
  await using(boot(place, COLD), (app) => app.publish(0, 1_000, String).then(app.cooled));
  const pod = startChild(new URL('pod.ts', import.meta.url), {
    args: [JSON.stringify({ place, topic: COLD, bare: true })],
  });
  await pod.waitFor('it has booted', Boolean);
  return using(boot(place, COLD), publishNewKeys).finally(() => pod.kill());
}

async function round(n: number) {
  const [trimmed, archived, history] = [placeOf(`trimmed-${n}`), placeOf(`archived-${n}`), placeOf(`history-${n}`)];
  const publishTrimmed = await using(boot(trimmed, { retention: COLD.retention }), publishNewKeys);
  // With a cold past, so that every new key is looked for in the archive, which the same process fills meanwhile.
  await using(boot(archived, COLD), (app) => app.publish(0, 1_000, String).then(app.cooled));
  const publishArchived = await using(boot(archived, COLD), publishNewKeys);
  const publishBeside = await besideArchiver(placeOf(`beside-${n}`));
  const publish = await using(boot(history, {}), (app) =>
    rateOf(() => app.publish(0, EVENTS, (event) => `key-${event % 1_000}`)),
  );
  const fromRedis = await using(boot(history, {}, [BalancesInRedis]), rebuild);
  const copy = await using(boot(history, COLD), (app) => rateOf(app.copied).finally(app.cooled));
  const fromArchive = await using(boot(history, COLD, [BalancesInRedis]), rebuild);
  await server.flush();
  return { publish, publishTrimmed, copy, publishArchived, publishBeside, fromRedis, fromArchive };
}

try {
  const rounds: Awaited<ReturnType<typeof round>>[] = [];
  for (let n = 0; n < ROUNDS; n++) rounds.push(await round(n));
  type Rate = keyof (typeof rounds)[number];
  const row = (own: Rate, peer: Rate) => ({
    'events/s': Math.round(
      percentile(
        rounds.map((rates) => rates[own]),
        50,
      ),
    ),
    'peer, events/s': Math.round(
      percentile(
        rounds.map((rates) => rates[peer]),
        50,
      ),
    ),
    ratio: Number(
      percentile(
        rounds.map((rates) => rates[own] / rates[peer]),
        50,
      ).toFixed(2),
    ),
  });
  console.table({
    'archiving, to publishing': row('copy', 'publish'),
    'publishing new keys, to a plain topic': row('publishBeside', 'publishTrimmed'),
    'the same while it archives them too': row('publishArchived', 'publishTrimmed'),
    'rebuilding, to from Redis': row('fromArchive', 'fromRedis'),
  });
} finally {
  await Promise.all([server.stop(), postgres.stop()]);
}
