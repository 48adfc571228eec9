// What a user's code does. The same code runs on the real bus and on the test kit.
import type { Receipt } from 'nestjs-streambus';
import type { App } from './app.js';
import { appended, changedPayment, command, EVERY_WALLET, type Move, payment } from './facts.js';
import type { Answer } from './model.js';
import type { Call } from './scenario.js';

export interface CallContext {
  place: number;
  /** The version that a wallet has before the call. */
  versionOf(wallet: string): number;
  /** Runs `work` in a transaction, which then commits or rolls back. */
  transaction(commit: boolean, work: (tx: unknown) => Promise<unknown>): Promise<void>;
}

export const appOf = (edition: number): Promise<typeof import('./app.js')> => import(`./app.js?edition=${edition}`);

export const isReceipts = (result: unknown): result is Receipt[] => Array.isArray(result);

/** Gives receipts, a result, or nothing. */
export async function makeCall(app: App, call: Call, context: CallContext): Promise<unknown> {
  const { bus, store, build, eventOf } = app;
  const paid = (n: number) => eventOf(payment(n, build));
  switch (call.do) {
    case 'publish':
      return bus.publishAll(call.payments.map(paid));
    case 'publish changed':
      return [await bus.publish(eventOf(changedPayment(call.payment, build)))];
    case 'append': {
      const moves = appended(call.payments, build);
      const expectedVersion = context.versionOf(moves[0]!.wallet) + Number(call.stale);
      return store.append('wallets', moves[0]!.wallet, moves.map(eventOf), { expectedVersion });
    }
    case 'withdraw':
    case 'transfer': {
      const { moves, ...rest } = command(call);
      const [from, to] = moves.map(({ wallet }) => wallet) as [string, string];
      const decide = ({ pence }: { pence: number }) => {
        if (pence < rest.input.pence) throw new Error('Not enough money');
        return moves.map(eventOf);
      };
      if (call.do === 'withdraw') return store.execute(app.Wallet, from, decide, { command: rest });
      const keys = { from: [app.Wallet, from], to: [app.Wallet, to] } as const;
      return store.transact(keys, (states) => decide(states.from), { command: rest });
    }
    case 'outbox':
      return context.transaction(call.commit, (tx) => bus.publishAll(call.payments.map(paid), { tx }));
    case 'schedule soon':
      await bus.schedule(paid(call.payment), { delay: 30 });
      return undefined;
    case 'schedule later':
      await bus.schedule(paid(call.payment), { delay: '1h', name: call.name });
      return undefined;
    case 'cancel':
      return bus.cancel({ name: call.name });
    case 'order':
    case 'ship': {
      const { do: kind, order, patience } = call as Call & { order: string; patience?: string };
      const event = kind === 'order' ? Object.assign(new app.Ordered(), { patience }) : new app.Shipped();
      return [await bus.publish(Object.assign(event, { order, ref: `${kind}${context.place}` }))];
    }
    default:
      throw new Error(`${call.do} is no call`);
  }
}

export function answerOf(result: unknown): Answer {
  if (!isReceipts(result)) return result === undefined ? undefined : { result };
  return { versions: result.map(({ version }) => version!), duplicates: result.map(({ duplicate }) => duplicate) };
}

export function refusalOf(error: any): Answer {
  if (error.message === 'Not enough money') return { error: error.message };
  if (error.name === 'StreamBusError') return { error: error.code, message: error.message } as Answer;
  throw error;
}

export async function stateOf({ store, Wallet }: App, wallet: string) {
  const { state, version } = await store.load(Wallet, wallet);
  return { version, pence: state.pence, memos: state.memos };
}

/** A wallet's statement, through the index if there is one. */
export async function statementOf({ projections, build }: App, wallet: string, after?: string) {
  const view = projections.view<any>('statements');
  const total = (await view.get(wallet, { after })) ?? { pence: 0, count: 0 };
  const refs: string[] = [];
  let cursor: string | undefined;
  do {
    const page = await (build.indexes
      ? view.query({ where: { wallet }, orderBy: { ref: 'asc' }, limit: 4, cursor })
      : view.list({ prefix: `${wallet}:`, limit: 4, cursor }));
    refs.push(...page.items.map(({ value }) => value.ref));
    cursor = page.cursor;
  } while (cursor);
  return { ...total, refs };
}

export async function byWallet<Value>(value: (wallet: string) => Value | Promise<Value>) {
  return Object.fromEntries(await Promise.all(EVERY_WALLET.map(async (wallet) => [wallet, await value(wallet)])));
}

export async function eventsOf({ store }: App, topic: string, key: string): Promise<any[]> {
  const events: unknown[] = [];
  for await (const { event } of store.read(topic, key)) events.push(event);
  return events;
}

export const refsIn = (moves: Pick<Move, 'ref' | 'wallet'>[], wallet: string) =>
  moves.filter((move) => move.wallet === wallet).map(({ ref }) => ref);
