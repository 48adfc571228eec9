import { randomUUID } from 'node:crypto';
import type { Activity, Condition } from '../../core/background/activity.js';
import { finishesWithin } from '../../core/time/clock.js';
import { hasCode } from '../../core/errors.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { Loop } from '../../core/background/loop.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import type { Durability } from '../publishing/durability.js';
import { type ArchiverParts, StreamArchiver } from './stream-archiver.js';

const MAX_FINISH_MS = 2_000;

/** Keeps a `StreamArchiver` running for each archived stream of the namespace, whoever publishes to it. */
export class Archiver implements Activity {
  readonly name = 'archive';
  readonly drainsLast = true;
  private readonly parts: ArchiverParts;
  private readonly archivers = new Map<string, StreamArchiver>();
  private readonly search: Loop;

  constructor(env: BusEnv, durability: Durability | undefined) {
    this.parts = { env, durability, name: randomUUID(), connection: env.connections.open() };
    this.search = new Loop('Looking for archived topics', (stopping) => this.runOnce(stopping), env);
  }

  /** Compares each stream with the archive, so that a group does not run on a Redis that has gone backwards. */
  async prepare(): Promise<void> {
    const { archive, guard } = this.parts.env;
    try {
      await archive.ask(async () => {});
      for (const stream of await this.streams()) await guard.verify(stream);
    } catch (error) {
      // The loops report anything else, and Redis alone can serve much meanwhile.
      if (hasCode(error, 'INVALID_CONFIG')) throw error;
    }
  }

  start(): void {
    this.search.start();
  }

  /** So that a process which is the only one leaves nothing uncopied. */
  async drain(): Promise<void> {
    const { clock, logger } = this.parts.env;
    const deadline = clock.now() + MAX_FINISH_MS / 2;
    const finishing = Array.from(this.archivers.values(), (archiver) => archiver.finish(deadline));
    await finishesWithin(clock, MAX_FINISH_MS, Promise.all(finishing)).catch((error: unknown) =>
      logger.warn({ error: describeFailure(error).message }, 'The archiver stopped; what is left waits for the next'),
    );
  }

  async stop(): Promise<void> {
    await Promise.all([this.search.stop(), ...Array.from(this.archivers.values(), ({ loop }) => loop.stop())]);
  }

  condition(): Condition {
    return { notReady: [...this.archivers.values()].find(({ fault }) => fault)?.fault };
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    for (const stream of await this.streams()) {
      if (stopping.aborted || this.archivers.has(stream.name)) continue;
      const archiver = new StreamArchiver(stream, this.parts);
      this.archivers.set(stream.name, archiver);
      archiver.loop.start();
    }
    return this.parts.env.timing.registryPollMs;
  }

  private async streams(): Promise<Stream[]> {
    const { topics } = this.parts.env;
    return (await topics.list()).filter(({ archive }) => archive).flatMap((topic) => topics.streams(topic));
  }
}
