import { types } from 'node:util';
import {
  getMetadataStorage,
  type ValidationArguments,
  ValidationTypes,
  type ValidatorConstraintInterface,
} from 'class-validator';
import { StreamBusError } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import type { Class } from '../marks.js';
import { personalProperties } from './personal.js';
import type { Payload } from './shape.js';

// `validateSync` scans the rules of every class on each call, so its cost grows with the application, and a rule that
// returns a promise can make it end the process. A plan holds one class's rules and runs class-validator's constraints.

interface Rule {
  validator: ValidatorConstraintInterface;
  validate: ValidatorConstraintInterface['validate'];
  constraints: unknown[];
  each: boolean;
  appliesTo: ((object: object, value: unknown) => boolean) | undefined;
  message: string | ((details: ValidationArguments) => string) | undefined;
}

interface PropertyPlan {
  property: string;
  conditions: ((object: object, value: unknown) => unknown)[];
  rules: Rule[];
  nested: boolean;
  personal: boolean;
}

type Plan = ReturnType<typeof buildPlan>;

/** Its path grows while the walk unwinds, so a valid payload builds none. */
interface Fault {
  path: string;
  message: string;
}

const MAX_FAULTS_SHOWN = 5;
const plans = new WeakMap<object, Plan>();

/**
 * Which fields may lack a value, as after an erasure. `'any'` is needed because a reader's class may not mark every
 * field that the publisher marked `@Personal`.
 */
export type MayLack = 'none' | 'personal' | 'any';

/** Fails with `INVALID_EVENT` unless the instance, hydrated from JSON, meets its class's rules. */
export function assertValid(
  instance: object,
  type: string,
  remedy = 'Correct the payload.',
  mayLack: MayLack = 'none',
): void {
  const faults: Fault[] = [];
  try {
    checkObject(instance, faults, mayLack);
  } catch (cause) {
    const message = `Invalid ${type} event: a rule threw: ${describeFailure(cause).message}. Correct the rule, if it is at fault. ${remedy}`;
    throw new StreamBusError('INVALID_EVENT', message, { cause });
  }
  if (faults.length > 0) throw invalidEvent(type, faults, remedy);
}

/** Each path begins with a dot. */
export function invalidEvent(type: string, faults: readonly Fault[], remedy: string): StreamBusError {
  const shown = faults
    .slice(0, MAX_FAULTS_SHOWN)
    .map(({ path, message }) =>
      message.includes('$property')
        ? message.replaceAll('$property', () => path.slice(1))
        : `${path.slice(1)}: ${message}`,
    );
  if (faults.length > shown.length) shown.push('and more');
  return new StreamBusError('INVALID_EVENT', `Invalid ${type} event: ${shown.join('; ')}. ${remedy}`, {
    path: faults[0]!.path.slice(1),
  });
}

function checkObject(instance: object, faults: Fault[], mayLack: MayLack): void {
  const { targetName, properties } = planFor(Object.getPrototypeOf(instance) as object);
  for (const { property, conditions, rules, nested, personal } of properties) {
    const value = (instance as Payload)[property];
    if (value == null && (mayLack === 'any' || (personal && mayLack === 'personal' && value === null))) continue;
    if (conditions.length > 0 && !meets(conditions, instance, value)) continue;
    const known = faults.length;
    for (const rule of rules) {
      if (rule.appliesTo && !rule.appliesTo(instance, value)) continue;
      const details = { targetName, property, object: instance, value, constraints: rule.constraints };
      const passed = rule.each && Array.isArray(value) ? allPass(rule, value, details) : passes(rule, value, details);
      if (!passed) faults.push({ path: '', message: wordFailure(rule, details) });
    }
    if (nested) checkNested(value, faults, mayLack);
    if (faults.length > known) prefix(faults, known, `.${property}`);
  }
}

// `meets` and `allPass` are separate functions because a closure in the loop above would allocate for every rule.
function meets(conditions: PropertyPlan['conditions'], instance: object, value: unknown): boolean {
  return conditions.every((applies) => applies(instance, value));
}

function allPass(rule: Rule, items: unknown[], details: ValidationArguments): boolean {
  return items.every((item) => passes(rule, item, details));
}

function checkNested(value: unknown, faults: Fault[], mayLack: MayLack): void {
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && faults.length <= MAX_FAULTS_SHOWN; index++) {
      const known = faults.length;
      checkNested(value[index], faults, mayLack);
      if (faults.length > known) prefix(faults, known, `[${index}]`);
    }
  } else if (typeof value === 'object' && value !== null) checkObject(value, faults, mayLack);
  else if (value !== undefined) faults.push({ path: '', message: '$property must be an object or an array' });
}

// An asynchronous rule always passes, as it does with `validateSync`.
function passes({ validate }: Rule, value: unknown, details: ValidationArguments): boolean {
  const verdict = validate(value, details);
  if (verdict === true || !types.isPromise(verdict)) return Boolean(verdict);
  verdict.catch(() => {});
  return true;
}

// `$value` is not filled in: payloads stay out of errors.
function wordFailure({ message, validator, constraints }: Rule, details: ValidationArguments): string {
  const template = (typeof message === 'function' ? message(details) : message) ?? validator.defaultMessage?.(details);
  return (template || '$property is not valid')
    .replaceAll('$target', details.targetName)
    .replaceAll('$value', 'the value')
    .replaceAll(/\$constraint(\d+)/g, (_, place) => [constraints[Number(place) - 1]].flat().map(String).join(', '));
}

function prefix(faults: Fault[], from: number, step: string): void {
  for (const fault of faults.slice(from)) fault.path = step + fault.path;
}

function planFor(prototype: object): Plan {
  let plan = plans.get(prototype);
  if (!plan) plans.set(prototype, (plan = buildPlan(prototype)));
  return plan;
}

function buildPlan({ constructor }: object) {
  const storage = getMetadataStorage();
  const byProperty = storage.groupByPropertyName(storage.getTargetValidationMetadatas(constructor, '', false, false));
  const properties = Object.entries(byProperty).map(([property, declared]): PropertyPlan => {
    const ofType = (...wanted: string[]) => declared.filter(({ type }) => wanted.includes(type));
    return {
      property,
      conditions: ofType(ValidationTypes.CONDITIONAL_VALIDATION).map(
        ({ constraints }) => constraints[0] as PropertyPlan['conditions'][0],
      ),
      rules: ofType(ValidationTypes.IS_DEFINED, ValidationTypes.CUSTOM_VALIDATION).flatMap((rule) =>
        storage
          .getTargetValidatorConstraints(rule.constraintCls)
          .filter((constraint) => !constraint.async)
          .map(({ instance }) => ({
            validator: instance,
            validate: instance.validate.bind(instance),
            constraints: rule.constraints,
            each: rule.each,
            appliesTo: rule.validateIf,
            message: rule.message,
          })),
      ),
      nested: ofType(ValidationTypes.NESTED_VALIDATION).length > 0,
      personal: personalProperties(constructor as Class).has(property),
    };
  });
  return { targetName: constructor.name, properties };
}
