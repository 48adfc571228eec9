// Compares all that can be seen of a bus at rest with the model's picture.
import assert from 'node:assert/strict';
import type { Finding } from 'nestjs-streambus';
import type pg from 'pg';
import type { App, Pod } from './app.js';
import { byWallet, eventsOf, refsIn, stateOf, statementOf } from './calls.js';
import type { Picture } from './model.js';
import type { Outside } from './outside.js';

/** Fails with only the parts that differ. */
export function same(what: string, seen: any, expected: any): void {
  const isTable = [seen, expected].every((value) => value?.constructor === Object);
  if (isTable)
    for (const name of Object.keys({ ...seen, ...expected })) same(`${what}.${name}`, seen[name], expected[name]);
  else
    assert.deepEqual(seen, expected, `${what} is ${JSON.stringify(seen)}, and should be ${JSON.stringify(expected)}`);
}

/** What both the real bus and the test kit can show. */
export async function lookAtApp(app: App, outside: Outside, picture: Picture): Promise<void> {
  const history = async (wallet: string) => (await eventsOf(app, 'wallets', wallet)).map(app.moveOf);
  same('history', await byWallet(history), picture.histories);
  same('state', await byWallet((wallet) => stateOf(app, wallet)), picture.states);
  same('billed', await byWallet((wallet) => refsIn(outside.billed, wallet)), picture.billed);
  same('bills', await byWallet(async (wallet) => refsIn(await eventsOf(app, 'bills', wallet), wallet)), picture.billed);
  // The test kit cannot skip an event of a projection.
  if ('admin' in app || !picture.hasGaps)
    same('view', await byWallet((wallet) => statementOf(app, wallet)), picture.shown);
  if (app.build.erasure === 'none') return;
  const memos = (await app.projections.view<string[]>('memos').list()).items.flatMap(({ value }) => value);
  const { allowed, needed } = picture.memos;
  same(
    'memos that are erased or doubled',
    memos.filter((memo, place) => !allowed.includes(memo) || memos.indexOf(memo) < place),
    [],
  );
  same(
    'memos that are missing',
    needed.filter((memo) => !memos.includes(memo)),
    [],
  );
}

function stateInGroup(picture: Picture, wallet: string, ref: string): string {
  if (picture.billed[wallet]!.includes(ref)) return 'done';
  return picture.dead.includes(ref) ? 'dead' : picture.skipped.includes(ref) ? 'skipped' : 'waiting';
}

/** What has been done, and what waits. */
export async function lookAtWork({ admin, names, build }: Pod, outside: Outside, picture: Picture): Promise<void> {
  same('billed', await byWallet((wallet) => refsIn(outside.billed, wallet)), picture.billed);
  const letters = await admin.deadLetters(names.billing);
  same('dead letters', letters.map(({ businessId }) => businessId!).toSorted(), picture.dead);
  const { items } = await admin.scheduled({ topic: 'wallets' });
  same('schedules', items.map(({ name }) => name!).toSorted(), picture.schedules);
  const open = build.sagas === 'none' ? [] : await admin.sagaInstances(names.checkout);
  same('open sagas', open.map(({ id }) => id).toSorted(), picture.openOrders);
}

/** What an operator's tools say. */
export async function lookAsOperator({ admin, build, health }: Pod, picture: Picture): Promise<void> {
  const traced = async (wallet: string) =>
    (await admin.trace('wallets', wallet)).events.map(({ steps }) => steps.find(({ kind }) => kind === 'group')?.state);
  const states = (wallet: string) => picture.histories[wallet]!.map(({ ref }) => stateInGroup(picture, wallet, ref));
  same('trace', await byWallet(traced), await byWallet(states));

  const exported: any[] = [];
  for await (const line of admin.exportLines('wallets')) exported.push(JSON.parse(line).data);
  const refs = (wallet: string) => refsIn(picture.histories[wallet]!, wallet);
  same('export', await byWallet((wallet) => refsIn(exported, wallet)), await byWallet(refs));

  // A pod that does not know the newer schema cannot tell that a scheduled event only repeats one of the older.
  const isExpected = ({ cause }: Finding) => cause === 'schedule-refused' && build.edition === 2;
  const findings = (await admin.doctor()).findings.filter((finding) => finding.level !== 'ok' && !isExpected(finding));
  const causes = [...(picture.dead.length > 0 ? ['dead-letters'] : []), ...(picture.hasGaps ? ['skipped'] : [])];
  same(
    `findings (${findings.map(({ message }) => message).join(' ')})`,
    findings.map(({ cause }) => cause),
    causes,
  );
  same('readiness', health.readiness().problems, {});
}

/** What the group has written through the ledger's transaction: each once, and in order. */
export async function lookAtEffects(pool: pg.Pool, namespace: string, picture: Picture): Promise<void> {
  const { rows } = await pool.query('SELECT wallet, ref FROM effects WHERE namespace = $1 ORDER BY place', [namespace]);
  same('effects', await byWallet((wallet) => refsIn(rows, wallet)), picture.billed);
}
