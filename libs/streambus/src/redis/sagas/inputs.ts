import { redisBehind } from '../../core/archiving/archive-access.js';
import type { LogQuery, Page, StreamRef } from '../../core/log/log.js';
import { compareIds } from '../../core/log/stream-id.js';
import type { SagaDefinition } from '../../core/sagas/definition.js';
import type { InputState, SagaInputs } from '../../core/sagas/router.js';
import { sleep } from '../../core/time/clock.js';
import { waitsForArchive } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import { groupKeys } from '../consuming/group-keys.js';
import { Stream } from '../namespace/keys.js';

/** How long to wait for another process to copy its commit to Redis. */
const COPY_MS = 2;

/** A saga's input streams. Its position in each is `routed` in the group's state, so it is saved with the group. */
export class RedisSagaInputs implements SagaInputs {
  readonly log = { page: (stream: StreamRef, query: LogQuery) => this.page(stream, query) };
  /** Each stream's last ID at the latest `look()`. */
  private readonly lasts = new Map<string, string>();

  constructor(
    private readonly env: BusEnv,
    private readonly saga: SagaDefinition,
  ) {}

  async look(): Promise<InputState[]> {
    const { topics } = this.env;
    const names = new Set(Array.from(this.saga.inputs.values(), ({ definition }) => definition.topic));
    const all = await Promise.all(Array.from(names, async (name) => topics.peek(name) ?? topics.resolve(name)));
    return Promise.all(all.flatMap((topic) => topics.streams(topic)).map((stream) => this.lookAt(stream)));
  }

  async note(ref: StreamRef, routed: string): Promise<void> {
    const { state } = groupKeys(Stream.of(this.env.namespace, ref), this.saga.storedAs);
    await this.env.redis.script('sagas/note-routed', [state], [routed]);
  }

  private async lookAt(stream: Stream): Promise<InputState> {
    const { redis, archive } = this.env;
    const { storedAs } = this.saga;
    const { need, lent } = groupKeys(stream, storedAs);
    const found = await redis.script<[string, string, number] | null>(
      'sagas/look',
      [stream.key, ...need, lent],
      [storedAs],
    );
    if (!found) throw redisBehind(stream);
    const [routed, last, nowMs] = found;
    // A commit in flight carries the time at which it was sent, so tell the archive to assign no time before `nowMs`.
    const committed = waitsForArchive(stream.topic)
      ? await archive.ask(({ streams }) => streams.pass(stream, nowMs))
      : undefined;
    this.lasts.set(stream.name, committed ?? last);
    return { stream, routed, last: committed ?? last, nowMs };
  }

  private async page(ref: StreamRef, query: LogQuery): Promise<Page> {
    const { log, clock, streamSync, namespace } = this.env;
    for (let tries = 1; ; tries++) {
      const page = await log.page(ref, query);
      const last = this.lasts.get(ref.name)!;
      if (!page.ended || compareIds(page.extent.last, last) >= 0) return page;
      if (tries === 3 || !waitsForArchive(ref.topic)) throw redisBehind(ref);
      await (tries === 1 ? sleep(clock, COPY_MS) : streamSync.align(Stream.of(namespace, ref)));
    }
  }
}
