import { hash } from 'node:crypto';
import type { Logger } from 'pino';
import { describeFailure } from '../reporting/failure.js';
import type { AggregateDefinition } from './aggregate.js';
import { CodeGraph, Inexact } from './code/code-graph.js';
import type { SnapshotStore } from './ports.js';
import { StateCodec } from './state-codec.js';

/** A key's state after the event with this version and entry ID. */
export interface Snapshot {
  state: object;
  version: number;
  id: string;
  /** How many entries had been removed from its stream, from outside the bus. */
  removed: number;
}

/** The snapshots of one aggregate. They are only a cache: one that is not certainly right counts as missing. */
export class Snapshots {
  /** Undefined once snapshots are off. */
  private codec: StateCodec | undefined;
  private fingerprint = '';
  private asked = false;

  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly store: SnapshotStore,
    private readonly logger: Logger,
  ) {
    try {
      const code = codeOf(aggregate);
      this.codec = new StateCodec(aggregate.target, code);
      this.fingerprint = code.fingerprint;
    } catch (error) {
      this.report(error, 'stored');
    }
  }

  async find(key: string): Promise<(Snapshot & { stored: string }) | undefined> {
    if (!this.codec) return undefined;
    const get = () => this.store.get(this.aggregate.topic, this.aggregate.target.name, key);
    // Looking into the code can hold the process up for so long that its connection counts as silent.
    const stored = await (this.asked ? get() : get().catch(get));
    this.asked = true;
    return this.open(key, stored);
  }

  open(key: string, stored: string | undefined): (Snapshot & { stored: string }) | undefined {
    const [seal, version, id, text, removed] = stored?.split(' ') ?? [];
    if (text === undefined || seal !== this.seal(key, `${version} ${id} ${text} ${removed}`)) return undefined;
    try {
      const state = this.codec?.decode(text);
      return state && { state, version: Number(version), id: id!, removed: Number(removed), stored: stored! };
    } catch (error) {
      this.report(error, 'read');
      return undefined;
    }
  }

  /** Gives what it has stored. Never rejects. */
  async save(key: string, { state, version, id, removed }: Snapshot): Promise<string | undefined> {
    if (!this.codec) return undefined;
    try {
      const body = `${version} ${id} ${this.codec.encode(state)} ${removed}`;
      const stored = `${this.seal(key, body)} ${body}`;
      await this.store.set(this.aggregate.topic, this.aggregate.target.name, key, stored);
      return stored;
    } catch (error) {
      this.report(error, 'stored');
      return undefined;
    }
  }

  // One check covers damage, and a snapshot of other code or of another key.
  private seal(key: string, body: string): string {
    return hash('sha256', `${this.fingerprint}${JSON.stringify(key)}${body}`, 'base64url').slice(0, 22);
  }

  private report(error: unknown, action: 'read' | 'stored'): void {
    const details = { aggregate: this.aggregate.target.name, error: describeFailure(error).message };
    if (!(error instanceof Inexact)) return this.logger.debug(details, `A snapshot could not be ${action}`);
    this.codec = undefined;
    this.logger.warn(details, 'Snapshots are off for this aggregate: its state would not come back exactly');
  }
}

const graphs = new WeakMap<AggregateDefinition, CodeGraph>();

/** All that decides which state a key's entries give. */
function codeOf(aggregate: AggregateDefinition): CodeGraph {
  const { target, version, events, methods } = aggregate;
  const applied = () =>
    [...events.values()].map(({ type, names, schema, upcast, eventClass, keyOf, businessIdOf }) => [
      names,
      methods.get(type),
      schema,
      upcast,
      eventClass,
      keyOf,
      businessIdOf,
    ]);
  if (!graphs.has(aggregate)) graphs.set(aggregate, CodeGraph.of([version, target, applied()]));
  return graphs.get(aggregate)!;
}
