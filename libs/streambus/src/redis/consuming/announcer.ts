import type { DeadLetter } from '../../core/consuming/dead-letter.js';
import type { DeadLetterListener } from '../../core/consuming/group-definition.js';
import type { Runner } from '../../core/consuming/runner.js';
import type { LogEnv } from '../../core/env.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { isolated } from '../../core/background/isolation.js';
import { Loop } from '../../core/background/loop.js';
import { deadLetterOf, deadRow } from './dead-row.js';
import type { GroupStream } from './group-stream.js';

const AT_ONCE = 16;
const RETRY_MS = 1_000;
/** The longest pause between polls, which pick up the dead letters that a crashed process did not announce. */
const LONGEST_REST_MS = 5_000;

/** Calls a group's `@OnDeadLetter` methods for each dead letter of one stream, until they have all returned. */
export class Announcer {
  readonly loop: Loop;
  private settled = { done: [] as string[], failed: [] as string[] };

  constructor(
    private readonly target: GroupStream,
    private readonly listeners: readonly DeadLetterListener[],
    private readonly runner: Runner,
    private readonly env: LogEnv,
  ) {
    this.loop = new Loop('Announcing dead letters', () => this.runOnce(), env);
  }

  async runOnce(): Promise<number> {
    const rows = await this.exchange(AT_ONCE);
    if (rows.length === 0) return Math.min(this.runner.parts.options.leaseMs / 3, LONGEST_REST_MS);
    const results = await Promise.allSettled(rows.map(async (row) => this.announce(await this.letterOf(...row))));
    results.forEach(({ status }, place) =>
      this.settled[status === 'fulfilled' ? 'done' : 'failed'].push(rows[place]![0]),
    );
    await this.exchange(0);
    const failure = results.find((result) => result.status === 'rejected');
    if (!failure) return 0;
    this.env.logger.error(
      { error: describeFailure(failure.reason).message },
      'An @OnDeadLetter failed; it will be called again',
    );
    return RETRY_MS;
  }

  private async exchange(limit: number) {
    const request = { ...this.settled, limit, retryMs: RETRY_MS, leaseMs: this.runner.parts.options.leaseMs };
    const rows = await this.target.script<[member: string, frames: string | null, behind: number][]>(
      'consuming/announce',
      request,
    );
    this.settled = { done: [], failed: [] };
    return rows;
  }

  private async announce(letter: DeadLetter): Promise<void> {
    for (const listener of this.listeners) await isolated(() => listener(structuredClone(letter)));
  }

  private async letterOf(member: string, frames: string | null, behind: number): Promise<DeadLetter> {
    const id = member.slice(0, member.indexOf(' '));
    const fields = await this.env.log.entry(this.target.stream, id);
    const entry = fields && this.runner.read(fields);
    const businessId = entry?.kind === 'event' ? (entry.businessId ?? null) : null;
    return deadLetterOf(
      this.target.stream,
      deadRow(id, member.slice(id.length + 1), frames, behind),
      entry && { ...entry, businessId, fields },
    );
  }
}
