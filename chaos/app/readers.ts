import { setTimeout as pause } from 'node:timers/promises';
import type { EventStore, StreamBus } from 'nestjs-streambus';
import { takeUntil, timer } from 'rxjs';
import type { Note } from '../history.js';
import { isWatched, Paid, Wallet, walletOfTheMoment } from './domain.js';
import { unlessOutage } from './insist.js';

/** Loads the wallet that the publishers are drawing on, again and again. */
export async function loadWallets(store: EventStore, note: (note: Note) => void): Promise<never> {
  const { pid } = process;
  for (; ; await pause(200)) {
    const wallet = walletOfTheMoment();
    note({ what: 'loading', pid, wallet });
    const loaded = await unlessOutage(() => store.load(Wallet, wallet));
    if (!loaded) continue;
    const { draws } = loaded.state;
    note({ what: 'loaded', pid, wallet, version: loaded.version, draws: draws.size, last: [...draws.keys()].at(-1) });
  }
}

/** An error ends the process, which fails the run. */
export function observePayments(bus: StreamBus, note: (note: Note) => void, onEach: () => void): void {
  bus.observe(Paid).subscribe(({ id, event: { account, n } }) => {
    if (isWatched(account)) note({ what: 'observed', pid: process.pid, account, n, id });
    onEach();
  });
}

/** Follows one account as a browser would that reconnects every two seconds. */
export async function followFeed(bus: StreamBus, note: (note: Note) => void): Promise<never> {
  for (let lastId = ''; ; await pause(100)) {
    const feed = await bus.live(Paid, {
      request: { headers: { 'last-event-id': lastId } },
      key: '0.0',
      send: ({ account, n }, { id }) => ({ account, n, id }),
    });
    await feed.pipe(takeUntil(timer(2_000))).forEach(({ id, type, data }) => {
      lastId = id;
      if (type === 'trimmed') note({ what: 'failed', call: 'a live feed', error: type });
      if (data && !type) note({ what: 'fed', pid: process.pid, ...JSON.parse(data) });
    });
  }
}
