import { DEADLINE, type PassedDeadline, sagaTopic } from '../../core/sagas/history.js';
import { Instance } from '../../core/sagas/instance.js';
import { loseDeadline } from '../../core/sagas/operator.js';
import type { BusEnv } from '../bus-env.js';
import { RedisSink } from '../publishing/redis-sink.js';
import { INTO_SCHEDULE } from '../scheduling/schedule-destination.js';

const TIMEOUT_MS = 5_000;

/** Lets an operator's `work` change instances of the saga that is stored under a name. It needs no application. */
export async function withInstances<Result>(
  env: BusEnv,
  saga: string,
  work: (instanceOf: (id: string) => Instance) => Promise<Result>,
): Promise<Result> {
  const options = { timeoutMs: TIMEOUT_MS, durability: env.durability };
  const [sink, scheduleSink] = [new RedisSink(env, options), new RedisSink(env, options, INTO_SCHEDULE)];
  const parts = { reader: env.histories, sink, schedules: { addWithinStream: scheduleSink.append.bind(scheduleSink) } };
  try {
    return await work((id) => new Instance(parts, saga, id));
  } finally {
    await Promise.all([sink.close(), scheduleSink.close()]);
  }
}

/** Call this before an operator discards events. For each saga deadline among them, it tells the saga instance. */
export async function loseDeadlines(
  env: BusEnv,
  topic: string,
  events: readonly ({ type?: string | undefined; key?: string | undefined; data?: string | undefined } | undefined)[],
  how: 'skipped' | 'cancelled',
): Promise<void> {
  const deadlines = events.filter((event) => event?.type === DEADLINE);
  if (deadlines.length === 0) return;
  await withInstances(env, topic.slice(sagaTopic('').length), (instanceOf) =>
    Promise.all(
      deadlines.map((event) => loseDeadline(instanceOf(event!.key!), JSON.parse(event!.data!) as PassedDeadline, how)),
    ),
  );
}
