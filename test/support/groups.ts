import assert from 'node:assert/strict';
import {
  type BusAdmin,
  ConsumerGroup,
  type ConsumerGroupOptions,
  type EventClass,
  Handle,
  type HandlerContext,
} from 'nestjs-streambus';
import { connect } from './app.js';
import { Paid } from './events.js';
import { until } from './until.js';

/** A provider that is a group, with one handler for the given event classes. Retries are quick unless stated. */
export function group(
  name: string,
  options: ConsumerGroupOptions,
  handler: (event: any, ctx: HandlerContext<any>) => unknown,
  events: EventClass[] = [Paid],
) {
  const quick = options.delivery === 'at-most-once' ? {} : { retry: { delay: 5, maxDelay: 20, ...options.retry } };

  @ConsumerGroup(name, { ...options, ...quick })
  class TestGroup {
    handle(event: any, ctx: HandlerContext) {
      return handler(event, ctx);
    }
  }
  for (const event of events) Handle(event)(TestGroup.prototype, 'handle', {});
  return TestGroup;
}

/** A promise for a handler to wait on, and the function that ends the wait. */
export function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}

/** Rejects when the handler's signal aborts. */
export function aborted({ signal }: HandlerContext): Promise<never> {
  return new Promise((_, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener('abort', () => reject(signal.reason));
  });
}

/** Waits until a group has read its whole stream, and has no gate, waiting or pending entry or running marker left. */
export async function expectNothingLeft(
  namespace: string,
  name: string,
  { topic = 'payments', redis = connect() } = {},
) {
  const stream = `${namespace}:${topic}`;
  const things = [
    'gates',
    'batches',
    'waiting',
    'waitingGates',
    'due',
    'suspects',
    'stuck',
    'lines',
    'notes',
    'cancelled',
    'handedBack',
  ];
  const leftovers = async () => {
    const key = (thing: string) => `${namespace}:{${stream}}:${thing}:${name}`;
    // In the order in which an entry goes through them.
    const unread = await redis.xrange(stream, `(${await redis.hget(key('state'), 'cursor')}`, '+', 'COUNT', 1);
    const [pending] = (await redis.xpending(stream, name)) as [number];
    const found = await Promise.all(things.map(async (thing) => ((await redis.exists(key(thing))) ? [thing] : [])));
    const markers = (await redis.hvals(key('ledger'))).filter((value) => value.startsWith('@'));
    return [...found.flat(), ...(pending ? ['pending'] : []), ...unread.map(() => 'unread'), ...markers];
  };
  await until('nothing is left', async () => (await leftovers()).length === 0).catch(async () =>
    assert.deepEqual(await leftovers(), []),
  );
}

/** A group's row of the status. */
export async function figuresOf(admin: BusAdmin, name: string, topic = 'payments') {
  return (await admin.status()).groups.find((row) => row.name === name && row.topic === topic)!;
}
