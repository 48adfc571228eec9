// What a boot does when a group's class has moved a type to another topic, or its ledger to Postgres.
import type { GroupDefinition } from '../../core/consuming/group-definition.js';
import type { TransactionalLedger } from '../../core/consuming/ledger.js';
import type { Runner } from '../../core/consuming/runner.js';
import { quote } from '../../core/errors.js';
import { pairsOf } from '../../core/events/entry.js';
import { compareIds, parseId } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import { groupKeys } from './group-keys.js';
import type { GroupRecord } from './group-record.js';

const RECORDS_A_STEP = 1_000;

/**
 * Why a group cannot start, if a type has moved to a topic that has events and the group does not say where to begin
 * there. They may be an import of those that it has handled, and its ledger knows them only in their old topic.
 */
export async function movedTypeFault(
  { topics, redis, log }: BusEnv,
  { name, storedAs, handlers, options, saga }: GroupDefinition,
  recorded: GroupRecord | undefined,
): Promise<string | undefined> {
  if (!recorded || options.from === 'now') return undefined;
  const namesOn = (topic: string) => [...(handlers.get(topic)?.values() ?? [])].flatMap((one) => one.definition.names);
  for (const topic of [...handlers.keys()].filter((own) => !recorded.topics.includes(own))) {
    const extents = await Promise.all((await topics.recordedStreams([topic])).map((stream) => log.extent(stream)));
    const [first] = extents.flatMap((extent) => extent.first ?? []).sort(compareIds);
    // A `from` that is older than the topic's events was meant for the former topic.
    const stated = parseId(options.from ?? '');
    if (first === undefined || (stated && compareIds(stated, first) >= 0)) continue;
    for (const stream of (await topics.recordedStreams(recorded.topics)).filter(({ partition }) => partition === 0)) {
      const [former, listed] = [
        stream.topic.name,
        await redis.call<string[]>('HKEYS', groupKeys(stream, storedAs).types),
      ];
      const moved = listed.find((type) => namesOn(topic).includes(type) && !namesOn(former).includes(type));
      if (moved === undefined) continue;
      return (
        `${saga ? 'Saga' : 'Group'} "${name}" has read ${quote(moved)} in topic "${former}", and is new to topic "${topic}", which has events. ` +
        `Say whether it has handled those already, as after an import (from: 'now'), or not (from: '${first}').`
      );
    }
  }
  return undefined;
}

/** Copies the business IDs that a group's ledger in Redis has for one stream. Safe to repeat. */
export async function copyLedger(
  { redis }: BusEnv,
  { storedAs, handlers }: GroupDefinition,
  { stream, runner }: { stream: Stream; runner: Runner },
  ledger: TransactionalLedger,
): Promise<void> {
  const definitions = Array.from(handlers.get(stream.topic.name)!.values(), ({ definition }) => definition);
  const key = groupKeys(stream, storedAs).ledger;
  let cursor = '0';
  do {
    const [next, flat] = await redis.call<[string, string[]]>('HSCAN', key, cursor, 'COUNT', RECORDS_A_STEP);
    // While an event runs, its record is '@' and its ID.
    const done = pairsOf(flat).flatMap(([field, value]) => (value.startsWith('@') ? [] : [field]));
    for (const { type, names } of definitions) {
      const records = done
        .filter((field) => names.some((name) => field.startsWith(`${name} `)))
        .map((field) => runner.recordOf({ type, businessId: field.slice(field.indexOf(' ') + 1), causationId: '' }));
      if (records.length > 0) await ledger.runAllOnce(records, runner.ledgerTtlMs, async () => {});
    }
    cursor = next;
  } while (cursor !== '0');
}
