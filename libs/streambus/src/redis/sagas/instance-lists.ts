import { pairsOf } from '../../core/events/entry.js';
import { sagaTopic } from '../../core/sagas/history.js';
import type { InstanceList, ListPosition } from '../../core/sagas/listing.js';
import { waitsForArchive } from '../../core/topic.js';
import { lookAtArchive } from '../archiving/archive-state.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';

/** Each stream of a saga's topic lists its own instances: in the archive if that decides it, and otherwise in Redis. */
export class InstanceLists {
  constructor(
    private readonly env: BusEnv,
    /** The name under which the saga is stored. */
    private readonly saga: string,
  ) {}

  async countOpen(): Promise<number> {
    const counts = await this.ofEach(async (stream) =>
      waitsForArchive(stream.topic)
        ? (await lookAtArchive(this.env, stream)).open
        : this.env.redis.call<number>('ZCARD', stream.instances.open),
    );
    return counts.reduce((sum, count) => sum + count, 0);
  }

  /** By time, and then by the bytes of their IDs. */
  async page(
    list: InstanceList,
    {
      after = { ms: -1, id: '' },
      untilMs = Number.MAX_SAFE_INTEGER,
      limit,
    }: { after?: ListPosition; untilMs?: number; limit: number },
  ): Promise<ListPosition[]> {
    const { redis, archive } = this.env;
    const pages = await this.ofEach(async (stream) => {
      if (waitsForArchive(stream.topic))
        return archive.ask(({ instances }) => instances.page(stream, list, { after, untilMs, limit }));
      const flat = await redis.script<string[]>(
        'sagas/list',
        [stream.instances[list]],
        [after.ms, after.id, untilMs, limit],
      );
      return pairsOf(flat).map(([id, ms]) => ({ id, ms: Number(ms) }));
    });
    const byBytes = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b));
    return (pages.length === 1 ? pages[0]! : pages.flat().sort((a, b) => a.ms - b.ms || byBytes(a.id, b.id))).slice(
      0,
      limit,
    );
  }

  /** Removes all instances from the lists, so that retention may trim their history. */
  async clear(): Promise<void> {
    const { redis, archive } = this.env;
    await this.ofEach(async (stream) => {
      if (waitsForArchive(stream.topic)) await archive.ask(({ instances }) => instances.clear(stream));
      await redis.call('UNLINK', ...Object.values(stream.instances));
      await redis.call('HDEL', stream.needs, `saga ${this.saga}`);
    });
  }

  private async ofEach<Result>(read: (stream: Stream) => Promise<Result>): Promise<Result[]> {
    const { topics } = this.env;
    // A booting pod records the saga before its topic.
    const topic = await topics.lookUp(sagaTopic(this.saga));
    return topic ? Promise.all(topics.streams(topic).map(read)) : [];
  }
}
