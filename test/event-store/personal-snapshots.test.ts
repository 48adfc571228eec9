import { expect, it } from '@jest/globals';
import { Aggregate, Apply, BusAdmin, EventStore, EventType, Personal } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';

@EventType('joined', { topic: 'clubs', key: 'club', subject: 'member' })
class Joined {
  club = 'A';
  @Personal() email: string | null;

  constructor(readonly member: string) {
    this.email = `secret-${member}@example.com`;
  }
}

let applied = 0;

async function start(version: number | undefined, namespace?: string) {
  @Aggregate({ topic: 'clubs', snapshotEvery: 2, version })
  class Club {
    emails: (string | undefined)[] = [];
    @Apply(Joined) joined({ email }: Joined) {
      applied++;
      this.emails.push(email?.toUpperCase());
    }
  }
  const app = await startApp({ namespace, personalData: { keys: 'redis' }, timing: { keyTrustMs: 200 } });
  const store = app.get(EventStore);
  async function load() {
    applied = 0;
    const { emails } = (await store.load(Club, 'A')).state;
    return { emails, applied };
  }
  if (!namespace) await app.bus.publishAll([new Joined('ann'), new Joined('bob')]);
  return { ...app, store, Club, load, admin: app.get(BusAdmin) };
}

const [ANN, BOB] = ['SECRET-ANN@EXAMPLE.COM', 'SECRET-BOB@EXAMPLE.COM'];

it.each([undefined, 1])('gives no erased value from a snapshot in any process, with version %s', async (version) => {
  const one = await start(version);
  const other = await start(version, one.namespace);
  for (const { load } of [one, other]) {
    await load();
    expect(await load()).toEqual({ emails: [ANN, BOB], applied: 0 });
  }
  // This snapshot is built on the first, whose events it never reads.
  await other.store.execute(other.Club, 'A', () => [new Joined('bob'), new Joined('bob')]);
  await other.load();
  await one.admin.erase('ann');
  for (const { load } of [other, one]) {
    expect((await load()).emails).toEqual([undefined, BOB, BOB, BOB]);
    expect(await load()).toEqual({ emails: [undefined, BOB, BOB, BOB], applied: 0 });
  }
});

it('keeps using a snapshot after the erasure of someone else', async () => {
  const { load, bus, admin } = await start(1);
  await bus.publish(Object.assign(new Joined('cat'), { club: 'B' }));
  await load();
  await admin.erase('cat');
  expect(await load()).toEqual({ emails: [ANN, BOB], applied: 0 });
});

it('stores no readable personal value', async () => {
  const { load, namespace } = await start(1);
  await load();
  const stored = (await connect().hget(`${namespace}:{${namespace}:clubs}:snapshots:Club`, 'A'))!;
  expect(
    stored +
      stored
        .split(' ')
        .map((part) => Buffer.from(part, 'base64'))
        .join(),
  ).not.toMatch(/secret/i);
});
