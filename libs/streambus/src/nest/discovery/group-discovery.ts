import { deadLetterMark, groupMark, handleMark } from '../../core/consuming/decorators.js';
import type { GroupPart } from '../../core/consuming/group-definition.js';
import { configError } from '../../core/errors.js';
import type { Discovered, Discovery } from './discovery.js';
import { handlerInvoker } from '../invoking/handler-invoker.js';

/** A provider that adds handlers which are not `@Handle` methods. */
export abstract class HandlerSupplier {
  abstract parts(): GroupPart[];
  /** Whether it supplies the handlers of this class, which then needs no `@Handle` to have a `@ConsumerGroup`. */
  abstract covers(found: Discovered): boolean;
}

/** Each class's part of a group. Fails with `INVALID_CONFIG` for a `@Handle` that nothing would call. */
export function discoverGroupParts(discovery: Discovery): GroupPart[] {
  const suppliers = discovery
    .all()
    .map(({ wrapper }): unknown => wrapper.instance)
    .filter((instance) => instance instanceof HandlerSupplier);
  const declared = discovery.all().flatMap((found) => {
    const part = partOf(found);
    return part && (part.handlers.length > 0 || !suppliers.some((supplier) => supplier.covers(found))) ? [part] : [];
  });
  return [...declared, ...suppliers.flatMap((supplier) => supplier.parts())];
}

function partOf(found: Discovered): GroupPart | undefined {
  const className = found.target.name;
  const group = groupMark.of(found.target);
  const methods = handleMark.of(found.target);
  const onDeadLetter = deadLetterMark.of(found.target).map(({ method }) => found.invoker(method));
  if (!group && methods.length + onDeadLetter.length > 0) {
    throw configError(
      'bad-wiring',
      `${className} has ${methods.length > 0 ? '@Handle' : '@OnDeadLetter'} methods but is in no group. Add @ConsumerGroup to the class.`,
    );
  }
  const handlers = methods.map(({ method, value }) => ({
    ...value,
    method: String(method),
    invoke: handlerInvoker(found, method),
  }));
  return group && { className, ...group, handlers, onDeadLetter };
}
