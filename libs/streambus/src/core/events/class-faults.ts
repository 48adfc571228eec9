import { defaultMetadataStorage } from 'class-transformer/cjs/storage.js';
import { getMetadataStorage } from 'class-validator';
import { configError } from '../errors.js';
import { type Class, lineage } from '../marks.js';
import { holdsPersonal, nestedClasses } from './personal-fields.js';
import { type Shape, shapeOf } from './shape.js';

const faults = new WeakMap<object, { ignored: string[]; isPersonal: boolean }>();

/**
 * Fails with `INVALID_CONFIG` if the class, or a nested class, has decorators that the bus would ignore: for example
 * `@Transform`, or `@Personal` in a nested class that no `@Type` declares.
 */
export function assertStorable(root: Class): void {
  for (const target of nestedClasses(root)) {
    const ignored = ignoredDecorators(target);
    if (ignored.length > 0) throw configError('bad-wiring', `${target.name} ${ignoredFault(ignored)}.`);
    const { nested, personal } = shapeOf(target);
    for (const { propertyName } of getMetadataStorage().getTargetValidationMetadatas(target, '', false, false)) {
      const type: unknown = Reflect.getMetadata('design:type', target.prototype as object, propertyName);
      if (nested.has(propertyName) || personal.has(propertyName) || typeof type !== 'function') continue;
      const fault = undeclaredFault(type.prototype as object, undefined);
      if (fault) throw configError('bad-wiring', `${target.name}.${propertyName} ${fault}.`);
    }
  }
}

/** Why an object with this prototype cannot be stored where `declared` is expected. Undefined if it can. */
export function undeclaredFault(prototype: object | null, declared: Shape | undefined): string | undefined {
  if (!prototype || prototype === declared?.prototype) return undefined;
  const target = prototype.constructor as Class | undefined;
  if (typeof target !== 'function') return undefined;
  if (!faults.has(prototype))
    faults.set(prototype, { ignored: ignoredDecorators(target), isPersonal: holdsPersonal(target) });
  const { ignored, isPersonal } = faults.get(prototype)!;
  if (ignored.length > 0) return `is a ${target.name}, which ${ignoredFault(ignored)}`;
  if (!isPersonal) return undefined;
  const { personal, nested } = shapeOf(target);
  const isKnown = (name: string) => declared?.personal.has(name) || (nested.has(name) && declared?.nested.has(name));
  return [...personal, ...nested.keys()].every(isKnown)
    ? undefined
    : `is a ${target.name}, whose @Personal fields would be stored in plain text. Declare it with @Type(() => ${target.name})`;
}

function ignoredFault(ignored: readonly string[]): string {
  return `has ${ignored.join(', ')}, but an event is stored and read as it is. Remove the decorator, and convert or leave out the value before you publish. If the decorator is meant for requests, give it { toClassOnly: true }`;
}

/** The class-transformer decorators that the bus would ignore. `toClassOnly` ones are fine: they have already run. */
function ignoredDecorators(target: Class): string[] {
  const {
    _transformMetadatas: transforms,
    _excludeMetadatas: excludes,
    _exposeMetadatas: exposes,
  } = defaultMetadataStorage;
  return [...lineage(target)].flatMap((owner) => [
    ...[...(transforms.get(owner) ?? [])].flatMap(([property, all]) =>
      all.every(({ options }) => options.toClassOnly) ? [] : `@Transform on ${property}`,
    ),
    ...[...(excludes.get(owner) ?? [])].flatMap(([property, { options }]) =>
      options.toClassOnly ? [] : `@Exclude on ${property ?? 'the class'}`,
    ),
    ...[...(exposes.get(owner) ?? [])].flatMap(([property, { options }]) => {
      const { name = property, groups, since, until, toClassOnly } = options;
      return !toClassOnly && (name !== property || (groups ?? since ?? until) !== undefined)
        ? `@Expose with options on ${property}`
        : [];
    }),
  ]);
}
