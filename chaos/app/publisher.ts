// Publishes rounds of payments and draws on the wallets, and repeats each until it is confirmed. It also makes transfers.
// Any message ends it.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { BusAdmin, EventStore, StreamBus } from 'nestjs-streambus';
import { historyWriter } from '../history.js';
import { insist } from './insist.js';
import { boot, type Setting } from './boot.js';
import { Drawn, Paid, Wallet, walletOfTheMoment } from './domain.js';
import { Transfers } from './transfers.js';

const setting = JSON.parse(process.argv[2]!) as Setting & { accounts: string[]; round: number; roundMs: number };
const note = historyWriter(setting.history);
const { app } = await boot(setting, [], { publishTimeout: '2s' });
const ending = new AbortController();
process.once('message', () => ending.abort());

async function pay(): Promise<void> {
  const { accounts, roundMs } = setting;
  // The first round is never left out: the last process may have died while sending it.
  for (let n = setting.round; n === setting.round || !ending.signal.aborted; n++) {
    const paced = pause(roundMs);
    const sentAt = Date.now();
    note({ what: 'sending', accounts, n });
    const receipts = await insist(() => app.get(StreamBus).publishAll(accounts.map((account) => new Paid(account, n))));
    note({ what: 'confirmed', accounts, n, ids: receipts.map(({ id }) => id) });
    const lastOfEach = new Map(receipts.map((receipt) => [receipt.partition, receipt]));
    process.send!({ round: n, sentAt, receipts: [...lastOfEach.values()] });
    await paced;
    if (n % 5 === 0) for (const since = Date.now(); (await backlogWaitMs()) > Date.now() - since;) await pause(400);
  }
}

/** On a slow machine a fixed rate would outrun the pods, and no fault would ever be recovered from. */
async function backlogWaitMs(): Promise<number> {
  const { groups, projections } = await insist(() => app.get(BusAdmin).status());
  const backlog = Math.max(0, ...groups.map(({ lag, waiting }) => lag + waiting), ...projections.map(({ lag }) => lag));
  const { accounts, roundMs } = setting;
  const allowed = Math.min(Math.max(2_000, 8 * accounts.length), (10_000 / roundMs) * accounts.length);
  return 2_000 * Math.min(Math.max(backlog / allowed - 1, 0), 4);
}

async function draw(): Promise<void> {
  while (!ending.signal.aborted) {
    const [wallet, command] = [walletOfTheMoment(), randomUUID().slice(-12)];
    const decide = ({ draws }: Wallet) => [new Drawn({ wallet, command, n: draws.get(command) ?? draws.size + 1 })];
    const [receipt] = await insist(() => app.get(EventStore).execute(Wallet, wallet, decide));
    note({ what: 'drawn', wallet, command, version: receipt!.version! });
    await pause(200);
  }
}

await Promise.all([pay(), draw(), new Transfers(app.get(EventStore), note).run(setting.turnMs, ending.signal)]);
await app.close();
process.disconnect();
