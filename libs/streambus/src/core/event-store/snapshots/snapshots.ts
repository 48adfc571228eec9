import { hash } from 'node:crypto';
import type { Logger } from 'pino';
import { LRUCache } from 'lru-cache';
import type { PersonalData } from '../../personal/personal-data.js';
import type { SubjectKey } from '../../personal/ports.js';
import { describeFailure } from '../../reporting/failure.js';
import type { AggregateDefinition } from '../aggregate.js';
import type { SnapshotStore } from '../ports.js';
import { sourceOf } from './class-source.js';
import { Inexact } from './inexact.js';
import { StateCodec } from './state-codec.js';
import { keyIdsOf, pack, type Position, unpack } from './stored-snapshot.js';
import type { Twin } from './twin.js';

const MAX_MEMORY_CHARACTERS = 32 * 1024 * 1024;

/** A key's state at some position, as bytes. */
export interface Snapshot extends Position {
  bytes: Buffer;
  /** The subjects' encryption keys that were used to decrypt the events behind this state. */
  keys: readonly SubjectKey[];
  stored: string;
}

/** The snapshots of one aggregate. They are only a cache: a doubtful snapshot is treated as missing. */
export class Snapshots {
  /** Undefined once snapshots are off. */
  private codec: StateCodec | undefined;
  private readonly fingerprint: string;

  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly parts: { store: Pick<SnapshotStore, 'get' | 'set'>; personal?: PersonalData; logger: Logger },
  ) {
    this.fingerprint = fingerprintOf(aggregate);
    this.codec = this.orTurnOff(() => new StateCodec(new aggregate.target()));
  }

  get areOn(): boolean {
    return this.codec !== undefined;
  }

  async find(key: string): Promise<Snapshot | undefined> {
    const { store } = this.parts;
    const stored = this.areOn ? await store.get(this.aggregate.topic, this.aggregate.target.name, key) : undefined;
    return stored === undefined ? undefined : this.openWithKeys(key, stored);
  }

  async openWithKeys(key: string, stored: string): Promise<Snapshot | undefined> {
    const { personal } = this.parts;
    try {
      const ids = keyIdsOf(stored);
      return this.open(key, stored, ids.length > 0 && personal?.given ? await personal.keys.find(ids) : []);
    } catch (error) {
      // The load continues without a snapshot, and fails by itself if it needs the same encryption keys.
      return this.report(error, 'read');
    }
  }

  open(key: string, stored: string, keys: readonly SubjectKey[] = []): Snapshot | undefined {
    try {
      return { ...unpack(this.fingerprint + key, stored, keys), keys, stored };
    } catch (error) {
      return this.report(error, 'read');
    }
  }

  /** A new copy of the snapshot's state. Undefined if the state holds a class that `compare` has yet to identify. */
  stateOf({ bytes }: Snapshot): object | undefined {
    try {
      return this.codec?.decode(bytes);
    } catch (error) {
      return this.report(error, 'read');
    }
  }

  /** Whether the snapshot equals `state`, which was built from the same events. Undefined if snapshots are off. */
  compare({ bytes }: Snapshot, state: object): boolean | undefined {
    return this.orTurnOff(() => this.codec?.learn(bytes, state));
  }

  /** Resolves to the stored text, or to undefined if nothing was stored. Never rejects. */
  async save(key: string, at: Position, keys: SubjectKey[], state: object, twin: Twin): Promise<string | undefined> {
    const { codec } = this;
    const stored = this.orTurnOff(() => {
      if (!codec) return undefined;
      const bytes = codec.encode(state);
      twin.assertAlike(state, codec.decode(bytes)!);
      return pack(this.fingerprint + key, at, keys, bytes);
    });
    if (stored === undefined) return undefined;
    return this.parts.store.set(this.aggregate.topic, this.aggregate.target.name, key, stored).then(
      () => stored,
      (error: unknown) => this.report(error, 'stored'),
    );
  }

  private orTurnOff<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      this.codec = undefined;
      // Another error's message may quote the state.
      const reason = error instanceof Inexact ? error.message : 'it cannot be serialized';
      this.parts.logger.warn(
        { aggregate: this.aggregate.target.name, error: reason },
        'Snapshots are off for this aggregate: a copy of its state might behave differently. Keep plain data in the state, or remove "snapshotEvery"',
      );
      return undefined;
    }
  }

  private report(error: unknown, action: 'read' | 'stored'): undefined {
    const details = { aggregate: this.aggregate.target.name, error: describeFailure(error).message };
    this.parts.logger.debug(details, `A snapshot could not be ${action}`);
    return undefined;
  }
}

/** Keeps the most recently used snapshots of one aggregate in this process. */
export function memoryStore(): Pick<SnapshotStore, 'get' | 'set'> {
  const byKey = new LRUCache<string, string>({
    maxSize: MAX_MEMORY_CHARACTERS,
    sizeCalculation: (snapshot, key) => 100 + key.length + snapshot.length,
  });
  return {
    get: async (_topic, _aggregate, key) => byKey.get(key),
    set: async (_topic, _aggregate, key, snapshot) => void byKey.set(key, snapshot),
  };
}

/** A hash of the visible code that turns entries into a state. The `version` option covers all other code. */
function fingerprintOf({ target, topic, version, events, methods }: AggregateDefinition): string {
  const applied = [...events.values()].map(({ type, names, schema, upcast, shape, subjectOf }) => [
    [type, names, schema, String(methods.get(type))],
    [sourceOf(shape.prototype), Object.values(upcast).map(String)],
    [[...shape.dates], [...shape.nested.keys()], [...shape.personal], subjectOf !== undefined],
  ]);
  return hash('sha256', JSON.stringify([topic, version, sourceOf(target.prototype as object), applied]));
}
