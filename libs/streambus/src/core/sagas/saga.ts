import { hash } from 'node:crypto';
import type { GroupPart, Invoke } from '../consuming/group-definition.js';
import type { HandlerContext } from '../consuming/handler-context.js';
import { Run } from '../consuming/run.js';
import { configError, hasCode, PermanentError, quote } from '../errors.js';
import type { KeyReader } from '../event-store/ports.js';
import { EntryDecoder } from '../events/decode.js';
import { encodeEvent } from '../events/encode.js';
import type { EventMeta, PersonalValues } from '../events/entry.js';
import { payloadOf, readEnvelope } from '../events/envelope.js';
import { toKey } from '../events/identifier.js';
import { withPersonal } from '../events/personal-fields.js';
import { occurredAtOf, recordedAtOf } from '../events/time.js';
import { describeFailure } from '../reporting/failure.js';
import { isSealed, type PersonalData, revealedIn, withoutValues } from '../personal/personal-data.js';
import type { EventPublisher } from '../publishing/event-publisher.js';
import { timeOfId } from '../log/stream-id.js';
import { type Call, Decision } from './decision.js';
import { inputName, type Role, type SagaDefinition, type SagaInput } from './definition.js';
import { carryOut, type EffectParts } from './effects.js';
import {
  type Deadline,
  historyClasses,
  type HistoryEntry,
  readInstance,
  type Received,
  RECEIVED,
  type Step,
} from './history.js';
import { personalInState } from './personal-state.js';
import type { SagaStates } from './state.js';

export interface SagaParts extends EffectParts {
  publisher: EventPublisher;
  reader: KeyReader;
  personal?: PersonalData;
  /** By the clock of the schedules. */
  now(): Promise<number>;
}

/**
 * A saga is a consumer group with two jobs. It copies each of its events to its own topic, under the instance's ID. And it
 * handles that topic: it decides, stores the decision as the key's next entry, and carries that out.
 */
export class Saga {
  private readonly classes: ReturnType<typeof historyClasses>;

  /** Fails with `INVALID_CONFIG` if a new instance's fields could not be stored. */
  constructor(
    private readonly definition: SagaDefinition,
    private readonly states: SagaStates,
    private readonly parts: SagaParts,
  ) {
    this.classes = historyClasses(definition.name);
    try {
      states.open().store();
    } catch (error) {
      throw hasCode(error, 'INVALID_EVENT') ? configError('bad-wiring', error.message) : error;
    }
  }

  get group(): GroupPart {
    const { target, name, groupOptions, inputs } = this.definition;
    const handler = (eventClass: unknown, invoke: Invoke) => ({ method: 'step', eventClass, options: {}, invoke });
    return {
      className: target.name,
      name,
      // The saga's topic drops a repeated event, and the history tells which entries have had their step.
      options: { ...groupOptions, ledger: false },
      saga: true,
      handlers: [
        ...Array.from(inputs.values(), (input) =>
          handler(input.definition.eventClass, (event, run) => this.copy(input, event, run)),
        ),
        handler(this.classes.Received, (entry, run) => this.step(entry as Received, run)),
        handler(this.classes.Deadline, (entry, run) => this.step(entry as Deadline, run)),
      ],
    };
  }

  private async copy({ definition, steps }: SagaInput, event: object, run: HandlerContext): Promise<void> {
    const { publisher, sink } = this.parts;
    const [topic, type] = [definition.topic, definition.names[0]!];
    const rolesById = new Map<string, Role[]>();
    for (const [role, { method, correlate }] of Object.entries(steps)) {
      const id = this.instanceId(() => correlate(event), method, type);
      rolesById.set(id, [...(rolesById.get(id) ?? []), role as Role]);
    }
    const { meta, occurredAt } = run;
    for (const [key, roles] of rolesById) {
      const received = new this.classes.Received({ topic, type, fields: Run.fieldsOf(run as Run), roles });
      const once = hash('sha256', run.idempotencyKey + key, 'base64url').slice(0, 22);
      await publisher.publish([received], { key, businessId: once, meta, occurredAt }, (encoded) =>
        sink.append(encoded),
      );
    }
  }

  private instanceId(correlate: () => unknown, method: string | symbol, type: string): string {
    try {
      return toKey(correlate());
    } catch (cause) {
      const place = `${this.definition.target.name}.${String(method)}`;
      throw new PermanentError(
        `The correlation of ${place} gives no instance ID for this ${type} event: ${describeFailure(cause).message}`,
        { cause },
      );
    }
  }

  private async step(entry: Received | Deadline, run: HandlerContext): Promise<void> {
    const { reader, publisher, sink, open } = this.parts;
    const [{ name }, id] = [this.definition, run.key!];
    // Only a start can matter to an ID that is not open, however many events that has had.
    const goOn = 'roles' in entry && entry.roles.includes('start') ? undefined : () => open.has(name, id);
    let step: Step | undefined;
    // The personal values that the instance has been given, which stay encrypted wherever its state holds them.
    const known: PersonalValues[] = [];
    const encode: typeof encodeEvent = (event, options) =>
      withPersonal(encodeEvent(event, options), personalInState(step!.state.fields, known, ['state', 'fields']));
    for (let decidedAfter = -1; ;) {
      const { last, since, version } = await readInstance(reader, name, id, goOn);
      if (last?.payload.cause === run.version) return carryOut(this.parts, name, id, last!);
      if (last && (last.payload.ended || last.payload.cause > run.version!)) return;
      // A decision stands while only further events have come between.
      if (decidedAfter !== (last?.version ?? 0))
        step = await this.decide(entry, run, last && (await this.opened(last, known)), since, known).catch(
          (error: unknown) => Promise.reject(withoutValues(error, known)),
        );
      if (!step) return;
      decidedAfter = last?.version ?? 0;
      try {
        const stored = await publisher.publish(
          [new this.classes.Step(step)],
          { key: id, meta: run.meta, encode },
          async (encoded) => {
            const [receipt] = await sink.append(encoded, { expected: [{ key: id, version }] });
            return { id: receipt!.id, meta: JSON.parse(encoded[0]!.meta || '{}') as EventMeta };
          },
        );
        return await carryOut(this.parts, name, id, { ...stored, payload: step });
      } catch (error) {
        if (!hasCode(error, 'VERSION_CONFLICT')) throw error;
      }
    }
  }

  /** Undefined if the entry has no effect. */
  private async decide(
    entry: Received | Deadline,
    run: HandlerContext,
    before: Step | undefined,
    since: HistoryEntry[],
    known: PersonalValues[],
  ) {
    const decision = new Decision(this.definition, { ...this.parts, states: this.states }, run, before);
    const startedBy = [...(before?.startedBy ?? [])];
    if ('roles' in entry) {
      const starts = entry.roles.includes('start') && !startedBy.includes(inputName(entry));
      if (!starts && !(before && entry.roles.includes('on'))) return undefined;
      if (starts) startedBy.push(inputName(entry));
      await decision.call(await this.callOf(entry, starts ? 'start' : 'on', run.id, known));
      for (const early of before ? [] : this.early(since, run))
        if (!decision.ended) await decision.call(await this.callOf(early.payload, 'on', early.id, known));
    } else {
      if (!before?.deadlines.some(({ name, setAt }) => name === entry.name && setAt === entry.setAt)) return undefined;
      const method = this.definition.deadlines.get(entry.name) ?? this.lacking(`@OnDeadline(${quote(entry.name)})`);
      await decision.call(
        { method, meta: run.meta, recordedAt: run.recordedAt, occurredAt: run.occurredAt },
        entry.name,
      );
    }
    run.signal.throwIfAborted();
    return decision.toStep(startedBy, before?.startedMs ?? timeOfId(run.id));
  }

  private early(entries: HistoryEntry[], start: HandlerContext): HistoryEntry<Received>[] {
    const keptFromMs = timeOfId(start.id) - this.definition.keepEarlyMs;
    return (entries.filter(({ type }) => type === RECEIVED) as HistoryEntry<Received>[]).filter(
      ({ id, version, payload }) =>
        version < start.version! && timeOfId(id) >= keptFromMs && !payload.roles.includes('start'),
    );
  }

  private async opened({ fields, payload }: HistoryEntry<Step>, known: PersonalValues[]): Promise<Step> {
    return isSealed(fields) ? (payloadOf(readEnvelope(await this.open(fields, known), {})) as Step) : payload;
  }

  private async open(
    fields: readonly string[],
    known: PersonalValues[],
    decoder?: EntryDecoder,
  ): Promise<readonly string[]> {
    const opened = (await this.parts.personal?.open([fields], decoder))?.[0] ?? fields;
    known.push(...revealedIn(opened));
    return opened;
  }

  private async callOf(received: Received, role: Role, id: string, known: PersonalValues[]): Promise<Call> {
    const { topic, type, fields } = received;
    const input = this.definition.inputs.get(inputName(received));
    const { method } = input?.steps[role] ?? this.lacking(`${role === 'start' ? '@StartOn' : '@On'} for ${type}`);
    const decoder = new EntryDecoder(this.parts.topicOf(topic), new Map([[type, input!.definition]]));
    const decoded = decoder.decode(decoder.readsPersonal ? await this.open(fields, known, decoder) : fields);
    if (decoded.kind === 'invalid') throw new PermanentError(decoded.error.message);
    if (decoded.kind !== 'event') return this.lacking(`class for schema ${decoded.schema} of ${type}`);
    const { event, meta } = decoded;
    return { method, event, meta, recordedAt: recordedAtOf(id), occurredAt: occurredAtOf(id, meta) };
  }

  /** An ordinary failure, so that a process with other code gets its turn. */
  private lacking(what: string): never {
    throw new Error(`${this.definition.target.name} has no ${what}. Deploy a version that has, or skip this entry.`);
  }
}
