import type { Command } from 'commander';
import { relative } from '../../core/reporting/duration.js';
import { plainText } from '../../core/reporting/plain-text.js';
import { plural } from '../../core/reporting/plural.js';
import type { TraceStep } from '../../ops/trace/group-step.js';
import type { Trace, TracedEvent, TraceQuery } from '../../ops/trace/trace.js';
import type { TracedAppend } from '../../ops/trace/traced-append.js';
import { clip, grid, indent, paragraphs, shellWord, state, styled } from '../format.js';
import type { Session } from '../session.js';
import { define, limitOption, wholeNumber } from '../usage.js';

export function addTrace(program: Command, session: Session): void {
  define(
    program,
    'trace <topic> <key>',
    "Show a key's events, and what each group and projection has done with them. A business ID or a command's ID finds its key too.",
    ['trace orders A1', 'trace orders A1 --payloads --limit 5'],
  )
    .addOption(limitOption(20, 250))
    .option('--up-to <version>', 'end at this version instead of the latest', wholeNumber(1))
    .option('--payloads', 'show each payload')
    .action(async (topic: string, key: string, { payloads, ...query }: TraceQuery & { payloads?: true }) => {
      const trace = await session.admin.trace(topic, key, query);
      await session.print(trace, () => render(trace, payloads));
    });
}

function render(trace: Trace, payloads = false): string {
  const { topic, key, events, foundByBusinessId, earlier } = trace;
  if (events.length === 0) return plainText(`Topic "${topic}" has no events with the key or business ID "${key}".`);
  const kind = events.some(({ businessId }) => businessId === foundByBusinessId) ? 'business ID' : 'command ID';
  const found = foundByBusinessId === undefined ? '' : `, found by the ${kind} "${foundByBusinessId}"`;
  return paragraphs(
    plainText(`Key "${key}" in ${topic}${found}: ${plural(Math.max(trace.version, events.length), 'event')}`),
    ...events.map((event) => renderEvent(event, payloads)),
    earlier !== undefined && plainText(`Earlier events: streambus trace ${topic} ${shellWord(key)} --up-to ${earlier}`),
    trace.incomplete && plainText(`This is only what Redis has. ${trace.incomplete}`),
    events.flatMap(remedies).join('\n'),
  );
}

function renderEvent(
  { version, type, businessId, id, at, fields, append, steps }: TracedEvent,
  payloads: boolean,
): string {
  const title = [version && `#${version}`, type ?? '(deleted)', businessId].filter(Boolean).join('  ');
  const lines = [`${styled('bold', title)}  ${styled('dim', `${id}  ${at}`)}`];
  if (append) lines.push(indent(renderAppend(append, id)));
  if (payloads) lines.push(indent(plainText(fields.data ?? JSON.stringify(fields))));
  const rows = steps.map((step) => [step.kind, step.name, state(step.state), explain(step)]);
  if (rows.length > 0) lines.push(indent(grid(rows)));
  return lines.join('\n');
}

function renderAppend({ commandId, size, events }: TracedAppend, own: string): string {
  const others = events
    .filter(({ id }) => id !== own)
    .map(({ type, key, version }) => `${type} (key "${key}" #${version})`);
  if (others.length < size - 1) others.push(`${size - 1 - others.length} more`);
  const together = size > 1 ? ` together with ${others.join(', ')}` : '';
  return plainText(`Stored${commandId === null ? '' : ` by command "${commandId}"`}${together}`);
}

function explain({ state: reached, detail, blocker, at, attempts, error }: TraceStep): string {
  return [
    blocker?.businessId ? `${detail} (${blocker.businessId})` : detail,
    at && (reached === 'retrying' ? `next attempt ${relative(at)}` : relative(at)),
    attempts && `after ${plural(attempts, 'failed attempt')}`,
  ]
    .filter(Boolean)
    .join(', ')
    .concat(error ? `: ${clip(error, 300)}` : '');
}

function remedies({ ref, steps }: TracedEvent): string[] {
  return steps
    .filter((step) => step.state === 'dead')
    .flatMap(({ name }) => [
      `Read its stack:  streambus dlq list ${name} ${ref}`,
      `Run it again:    streambus dlq redrive ${name} ${ref}`,
      `Give it up:      streambus dlq skip ${name} ${ref}`,
    ]);
}
