import { z } from 'zod';
import { configError, quote } from '../errors.js';
import { hasPrivateFields } from '../event-store/snapshots/class-source.js';
import {
  assertNotMarked,
  definitionOf,
  type EventDefinition,
  identifierSource,
  type IdentifierSource,
} from '../events/event-type.js';
import { personalHolders } from '../events/personal-fields.js';
import type { Class } from '../marks.js';
import { duration, parseOptions, timerDuration } from '../options.js';
import { scheduleName } from '../scheduling/schedule.js';
import { sagaMark, stepMark } from './decorators.js';

type Method = string | symbol;
export type Role = 'start' | 'on';

/** All that a saga does with one event type. */
export interface SagaInput {
  definition: EventDefinition;
  steps: Partial<Record<Role, { method: Method; correlate: IdentifierSource }>>;
}

/** `inputs` are by `topic type`, and `deadlines` by name. */
export type SagaDefinition = NonNullable<ReturnType<typeof sagaOf>>;

/** For this long a handler waits for earlier events, or works through passed deadlines, before it hands its entry back. */
const MAX_PATIENCE_MS = 1_000;

const shortName = z
  .string()
  .regex(/^[\w.-]{1,100}$/, { error: 'expected 1 to 100 letters, digits or the characters _ . -' });
const ofGroup = z.unknown().optional();
const optionsSchema = z.strictObject({
  keepEarly: duration.prefault('1d'),
  restart: z.union([z.boolean(), z.literal('ignore')], { error: "expected true, false or 'ignore'" }).default(false),
  keepsPersonalData: z.boolean().optional(),
  formerly: shortName.optional(),
  from: ofGroup,
  concurrency: ofGroup,
  retry: ofGroup,
  lease: ofGroup,
  timeout: timerDuration.optional(),
});

/** Undefined for a class that is not a saga. Fails with `INVALID_CONFIG`. */
export function sagaOf(target: Class) {
  const declared = sagaMark.of(target);
  const steps = stepMark.of(target);
  const refuse = (fault: string) => configError('bad-wiring', `${target.name} ${fault}.`);
  if (!declared && steps.length > 0) throw refuse('has steps of a saga. Add @DurableSaga to the class');
  if (!declared) return undefined;
  const subject = `@DurableSaga on ${target.name}`;
  const { name } = parseOptions(z.object({ name: shortName }), declared, subject);
  const {
    keepEarly: keepEarlyMs,
    restart,
    keepsPersonalData,
    ...groupOptions
  } = parseOptions(optionsSchema, declared.options, subject);
  if (!steps.some(({ value }) => value.role === 'start')) throw refuse('can never begin. Mark a method with @StartOn');
  if (hasPrivateFields(target.prototype as object))
    throw refuse('has #private fields, which cannot be stored. Use "private"');

  const [inputs, deadlines] = [new Map<string, SagaInput>(), new Map<string, Method>()];
  for (const { method, value } of steps) {
    const place = `${target.name}.${String(method)}`;
    if (value.role === 'deadline') {
      const deadline = parseOptions(scheduleName, value.name, `The name of @OnDeadline on ${place}`);
      if (deadlines.has(deadline)) throw refuse(`has two methods for the deadline ${quote(deadline)}. Keep one`);
      deadlines.set(deadline, method);
      continue;
    }
    const decorator = value.role === 'start' ? '@StartOn' : '@On';
    const definition = definitionOf(value.eventClass, `${decorator} on ${place}`);
    const correlate = parseOptions(identifierSource, value.correlate, `The correlation of ${decorator} on ${place}`);
    assertNotMarked(correlate, definition, `The correlation of ${decorator} on ${place}`);
    const inputOf = inputName({ topic: definition.topic, type: definition.names[0]! });
    const input = inputs.get(inputOf) ?? { definition, steps: {} };
    if (input.steps[value.role]) throw refuse(`has two ${decorator} methods for ${definition.type}. Merge them`);
    input.steps[value.role] = { method, correlate };
    inputs.set(inputOf, input);
  }
  const personalFields = personalHolders(target);
  const personal = [...inputs.values()].find(({ definition }) => definition.subjectOf)?.definition.eventClass.name;
  if (personalFields.length > 0 && keepsPersonalData === false)
    throw refuse('has @Personal fields, and says keepsPersonalData: false. Remove one of them');
  if (personalFields.length === 0 && (keepsPersonalData ?? personal !== undefined)) {
    throw refuse(
      `${personal ? `reads ${personal}, which has personal data` : 'keeps personal data'}, and marks none of its own fields. Put @Personal() on those that hold such data, so that an erasure reaches them. If none does, give @DurableSaga keepsPersonalData: false`,
    );
  }
  const { formerly: storedAs = name, timeout = Infinity } = groupOptions;
  const patienceMs = Math.min(MAX_PATIENCE_MS, timeout / 2);
  return { target, name, storedAs, keepEarlyMs, restart, patienceMs, groupOptions, inputs, deadlines, personalFields };
}

/** Pass the type's oldest name, so that renaming the type does not change the result. */
export function inputName({ topic, type }: { topic: string; type: string }): string {
  return `${topic} ${type}`;
}

/** The input that a stored `inputName` stands for, even if its type has since moved to another topic. */
export function inputNamed({ inputs }: SagaDefinition, name: string): SagaInput | undefined {
  if (inputs.has(name)) return inputs.get(name);
  const type = name.slice(name.indexOf(' ') + 1);
  const ofType = [...inputs.values()].filter(({ definition }) => definition.names[0] === type);
  return ofType.length === 1 ? ofType[0] : undefined;
}
