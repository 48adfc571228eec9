import type { RedisEnv } from '../redis-env.js';
import { type Listening, SharedRead } from './shared-read.js';

/** A stream's own key and its groups' wake-up keys share a slot. */
type OfStream = Listening & { readonly streamKey: string };

/** The reads that all idle consumers of a process share. Only a sharded server needs one for each stream. */
export class Doorbells {
  private readonly reads = new Map<string, SharedRead>();
  private readonly users = new Set<object>();
  private sharded = false;

  constructor(private readonly env: RedisEnv) {}

  add(user: object, listening: OfStream): void {
    this.users.add(user);
    this.readOf(listening).add(listening);
  }

  delete(listening: OfStream): void {
    this.reads.get(this.nameOf(listening))?.delete(listening);
  }

  /** The connections end with their last user. */
  async leave(user: object): Promise<void> {
    if (this.users.delete(user) && this.users.size === 0) await this.stopReads();
  }

  // Wake-up keys are many and rarely written, so they get their own read, which is not restarted for every event.
  private nameOf({ key, streamKey }: OfStream): string {
    if (this.sharded) return `"${streamKey}"`;
    return key === streamKey ? 'events' : 'wake-ups';
  }

  private readOf(listening: OfStream): SharedRead {
    const name = this.nameOf(listening);
    if (!this.reads.has(name))
      this.reads.set(name, new SharedRead(name, this.env, this.sharded ? 2 : 3, () => this.shard()));
    return this.reads.get(name)!;
  }

  private shard(): void {
    if (this.sharded) return;
    const listenings = [...this.reads.values()].flatMap((read) => read.listenings as OfStream[]);
    void this.stopReads();
    this.sharded = true;
    for (const listening of listenings) this.readOf(listening).add(listening);
  }

  private async stopReads(): Promise<void> {
    const stopping = Array.from(this.reads.values(), (read) => read.stop());
    this.reads.clear();
    await Promise.all(stopping);
  }
}
