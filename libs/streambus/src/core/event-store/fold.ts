import { types } from 'node:util';
import { quote } from '../errors.js';
import { EntryDecoder, unreadable } from '../events/decode.js';
import { readEnvelope } from '../events/envelope.js';
import { type AggregateDefinition, asyncApplyError } from './aggregate.js';

type Methods = Record<string | symbol, (event: object) => unknown>;

/** Builds an aggregate's state from one key's events, given in order. It needs no storage. */
export class Fold<State extends object = object> {
  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly reading: { decoder: EntryDecoder; hasClass(type: string): boolean },
    private readonly key: string,
    readonly state = new aggregate.target() as State,
    public version = 0,
  ) {}

  /**
   * Applies the key's next entry and returns its type. A type with a class but no `@Apply` only raises the version.
   * Fails with `INVALID_EVENT` or `UNKNOWN_EVENT` for an unreadable entry, and with whatever `@Apply` throws.
   */
  apply(fields: readonly string[], validates = true): string {
    const { target, topic, methods } = this.aggregate;
    const decoded = this.reading.decoder.decode(fields, validates);
    if (decoded.kind === 'event') {
      const method = methods.get(decoded.type)!;
      const result = (this.state as Methods)[method]!(decoded.event);
      if (types.isPromise(result)) {
        // Report the asynchronous method instead. An unhandled rejection would end the process.
        result.catch(() => {});
        throw asyncApplyError(target, method);
      }
    } else if (decoded.kind !== 'unknown-type' || !this.reading.hasClass(decoded.type)) {
      throw unreadable(decoded, versionName(topic, this.key, readEnvelope(fields, {}).version ?? this.version + 1));
    }
    this.version++;
    return decoded.type;
  }

  /** A fold that goes on from the same version with another state. */
  withState(state: State): Fold<State> {
    return new Fold(this.aggregate, this.reading, this.key, state, this.version);
  }
}

export function versionName(topic: string, key: string, version: number): string {
  return `Version ${version} of key ${quote(key)} in topic "${topic}"`;
}
