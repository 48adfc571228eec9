import { type Command, Option } from 'commander';
import { StreamBusError } from '../../core/errors.js';
import { plainText } from '../../core/reporting/plain-text.js';
import type { TailedEvent } from '../../ops/topics/tail.js';
import { styled } from '../format.js';
import type { Session } from '../session.js';
import { bound, define, wholeNumber } from '../usage.js';

interface Options {
  from?: string;
  type?: string;
  key?: string;
  count?: number;
  jsonl?: true;
}

export function addTail(program: Command, session: Session): void {
  define(program, 'tail <topic>', "Print a topic's events as they arrive. Ctrl-C ends it.", [
    'tail orders --type order.refunded',
    'tail orders --from 2026-01-31T09:00:00Z --count 10 --json',
    'tail orders --jsonl | jq .key',
  ])
    .option('--from <bound>', 'begin at an ID, an ISO time with its zone, or - for the start', bound('from'))
    .option('--type <type>', 'only events of this type')
    .option('--key <key>', 'only events stored with this key')
    .option('--count <n>', 'end after this many', wholeNumber(1))
    .addOption(new Option('--jsonl', 'print each event as a line of JSON'))
    .action((topic: string, options: Options) => follow(session, topic, options));
}

async function follow(session: Session, topic: string, { from, type, key, count, jsonl }: Options): Promise<void> {
  const { admin, terminal } = session;
  const inDocument = session.options.json && !jsonl;
  const enough = new AbortController();
  let shown = 0;

  function show(event: TailedEvent): Promise<void> | undefined {
    if ((type ?? event.type) !== event.type || (key ?? event.key) !== event.key) return undefined;
    if (++shown === count) enough.abort();
    if (!inDocument && !jsonl) return terminal.write(`${render(event)}\n`);
    const json = plainText(JSON.stringify(event));
    return terminal.write(jsonl ? `${json}\n` : `${shown === 1 ? '{"events":[' : ','}\n${json}`);
  }

  try {
    await admin.tail(topic, {
      from,
      signal: AbortSignal.any([session.interruption(), enough.signal]),
      onStart: () => terminal.note(`Following ${topic}. Ctrl-C ends it.`),
      onEvent: show,
    });
    if (inDocument) await terminal.write(shown === 0 ? '{"events":[]}\n' : '\n]}\n');
  } catch (error) {
    if (!inDocument || shown === 0 || !(error instanceof StreamBusError)) throw error;
    // The document has begun, so the error goes into it.
    session.exitCode = 1;
    await terminal.write(`\n],"error":${plainText(JSON.stringify({ code: error.code, message: error.message }))}}\n`);
  }
}

function render({ at, ref, type, key, fields }: TailedEvent): string {
  const payload = fields.data ?? JSON.stringify(fields);
  return `${styled('dim', `${at}  ${ref}`)}  ${styled('bold', type ?? '-')}  ${plainText(`${key ?? '-'}  ${payload}`)}`;
}
