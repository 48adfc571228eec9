import type { StreamBusError } from '../../core/errors.js';
import { dedupField, type EncodedEvent } from '../../core/events/entry.js';
import { commandField, commandNote } from '../../core/publishing/command.js';
import type { AppendConditions, ExpectedKey } from '../../core/publishing/ports.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import { type Refusal, refusalError } from '../../core/publishing/refusal.js';
import type { Topic } from '../../core/topic.js';
import type { ArchiveDemand, Looked } from '../archiving/cold-keys.js';
import type { Argument } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import type { Placed } from '../../core/archiving/commit-plan.js';

/** NUL is rare in text. One joined argument is cheaper for the client and for Redis than one argument per string. */
const SEPARATOR = '\0';

/** The events of one publish call that go to one stream. */
export interface Append {
  readonly events: readonly EncodedEvent[];
  readonly conditions: AppendConditions;
  /** Its caller has been answered, by a timeout or a shutdown. */
  readonly abandoned: boolean;
  /** `true` means that the append has been sent, so it may be stored even if its caller gets an error. */
  sending(sent: boolean): void;
  settle(outcome: Receipt[] | StreamBusError): void;
}

/** The same call with other events. */
export function withEvents(append: Append, events: readonly EncodedEvent[]): Append {
  return {
    events,
    conditions: append.conditions,
    get abandoned() {
      return append.abandoned;
    },
    sending: (sent) => append.sending(sent),
    settle: (outcome) => append.settle(outcome),
  };
}

export type AppendReply =
  | { outcome: 'appended'; receipts: string; refusals: Record<number, Refusal>; anyCold?: true }
  | { outcome: 'stale' | 'repartitioned' }
  | ArchiveDemand;

/** What a batch's script is told beside its events. */
export interface BatchHead {
  sequence: number;
  looked: Looked | undefined;
}

/** An event as publishing/lib/append.lua takes it. */
export function pushEvent(args: Argument[], event: EncodedEvent): void {
  const { type, businessId, digest } = event;
  args.push(type, event.data, event.key ?? '', event.meta);
  if (businessId === undefined) args.push('', '');
  else args.push(dedupField(type, businessId), event.ignoreChanges ? `~${digest}` : digest);
}

export function appendArguments(
  appends: readonly Append[],
  head: BatchHead,
  { name, partitions, dedupMs, eventSourced }: Topic,
): Argument[] {
  const texts: string[] = [];

  let aliases: Record<string, readonly string[]> | undefined;
  const unchecked: number[] = [];
  const expected: Record<number, readonly ExpectedKey[]> = {};
  const commands: Record<number, [field: string, note: string]> = {};
  let instances: Record<number, AppendConditions['instance']> | undefined;
  const onces: Record<number, [token: string, forMs: number, ...formerly: string[]]> = {};
  let count = 0;
  const sizes = appends.map(({ events, conditions }, index) => {
    const { command, expected: keys } = conditions;
    if (conditions.unchecked && eventSourced) unchecked.push(index + 1);
    if (conditions.instance) (instances ??= {})[index + 1] = conditions.instance;
    if (keys) expected[index + 1] = keys;
    if (command) commands[index + 1] = [commandField(command.id), commandNote(command, events, keys!)];
    for (const event of events) {
      pushEvent(texts, event);
      if (event.aliases) (aliases ??= {})[event.type] = event.aliases;
      count++;
      if (event.once)
        onces[count] = [event.once.token, event.once.forMs, ...(event.once.formerly ? [event.once.formerly] : [])];
    }
    return events.length;
  });
  const { length, joined } = joinTexts(texts);
  const request = JSON.stringify({
    ...head,
    texts: length,
    aliases,
    partitions,
    dedupMs,
    imported: appends[0]?.conditions.imported,
    sizes,
    expected,
    commands,
    instances,
    // The saga's reader name in the stream's `needs` hash: `saga <name>`.
    saga: instances && name.replace('.', ' '),
    onces,
    unchecked: unchecked.length > 0 ? unchecked : undefined,
  });
  return [request, joined];
}

/** As lua/lib/texts.lua takes them. */
export function joinTexts(texts: readonly string[]): { length?: number; joined: string } {
  return texts.some((text) => text.includes(SEPARATOR))
    ? { joined: JSON.stringify(texts) }
    : { length: texts.length, joined: texts.join(SEPARATOR) + SEPARATOR };
}

/** The receipts or the error for each append of a batch. */
export function outcomesOf(
  appends: readonly Append[],
  reply: Extract<AppendReply, { outcome: 'appended' }>,
  stream: Stream,
): (Receipt[] | StreamBusError)[] {
  const lines = reply.receipts.split('\n');
  let next = 0;
  return appends.map((append, index) => {
    const own = lines.slice(next, (next += append.events.length));
    const refusal = reply.refusals[index + 1];
    return refusal
      ? refusalError(refusal, { events: append.events, ...append.conditions }, stream)
      : own.map((line) => parseReceipt(line, stream));
  });
}

export function parseReceipt(line: string, stream: Stream): Receipt {
  const space = line.indexOf(' ');
  const version = parseInt(line.slice(space + 1), 10);
  return toReceipt({ id: line.slice(0, space), version, duplicate: line.endsWith('duplicate') }, stream);
}

export function toReceipt({ id, version, duplicate }: Placed, { topic, partition }: Stream): Receipt {
  return version > 0
    ? { id, topic: topic.name, partition, version, duplicate }
    : { id, topic: topic.name, partition, duplicate };
}
