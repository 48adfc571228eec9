import type { Redis } from 'ioredis';
import { z } from 'zod';
import { configError, StreamBusError } from '../../core/errors.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { plural } from '../../core/reporting/plural.js';
import { primaryOf } from '../connection/clients.js';
import { type Argument, type Connection, runScript, type ScriptName } from '../connection/connection.js';
import { configOf, type ServerFacts } from '../control/server-facts.js';
import { replyCode } from '../connection/redis-error.js';

/**
 * What Redis must confirm before a publish resolves. If the confirmation does not arrive within `publishTimeout`, the
 * publish fails with `TIMEOUT`.
 */
export interface DurabilityOptions {
  /** How many replicas must have the event. Default 0. */
  replicas?: number;
  /**
   * Whether the primary, and as many replicas as `replicas` asks for, must have synced the event to their append-only
   * file. Needs Redis 7.2 or later. Default `false`.
   */
  fsync?: boolean;
}

export const durabilitySchema = z
  .strictObject({ replicas: z.int().min(0).default(0), fsync: z.boolean().default(false) })
  .optional()
  .transform((given) => (given?.replicas || given?.fsync ? new Durability(given.replicas, given.fsync) : undefined));

/** The timeout of one WAIT. Short waits are repeated, so the connection never looks dead and the caller can give up. */
const WAIT_MS = 1_000;

export interface DurableWrite {
  script: ScriptName;
  keys: readonly string[];
  args(): readonly Argument[];
  /** Called once the primary has the write, before it is confirmed. */
  written(): void;
  /** Whether every caller has stopped waiting for the write. */
  abandoned(): boolean;
}

/** Confirms writes with WAIT or WAITAOF, which cover only what was written on their own connection. */
export class Durability {
  /** The error for a caller whose time runs out while waiting for the confirmation. */
  readonly unconfirmed: StreamBusError;
  private readonly waits = new WeakMap<Redis, Promise<boolean>>();

  constructor(
    private readonly replicas: number,
    readonly fsync: boolean,
  ) {
    const copies = plural(replicas, 'replica');
    const wanted = fsync ? `the disk of the primary${replicas > 0 ? ` and of ${copies}` : ''}` : copies;
    this.unconfirmed = new StreamBusError(
      'TIMEOUT',
      `Redis did not confirm in time that the event has reached ${wanted}, as "durability" asks. Check its replication and persistence.`,
    );
  }

  /**
   * Resolves to the script's reply once confirmed. Callers resend after a transient error, so the script must be safe
   * to repeat.
   */
  write<Reply>(connection: Connection, write: DurableWrite): Promise<Reply> {
    return connection.use(async (client) => {
      // Not through a Cluster client, which would follow a redirection without saying so.
      const primary = primaryOf(client, write.keys[0]!);
      const reply = await runScript<Reply>(primary, write.script, write.keys, write.args()).catch((error: unknown) => {
        throw primary !== client && ['MOVED', 'ASK'].includes(replyCode(error) ?? '') ? passing(error) : error;
      });
      write.written();
      try {
        while (!write.abandoned()) if (await this.sharedWait(primary)) return reply;
      } catch (error) {
        // A primary that has just been demoted refuses the wait with a plain ERR.
        throw replyCode(error) === undefined ? error : passing(error);
      }
      throw this.unconfirmed;
    });
  }

  /** Fails with `INVALID_CONFIG` if this server could never confirm a write. */
  async check(primary: Redis, info: ServerFacts['settings']): Promise<void> {
    if (this.fsync && info.server_name === 'valkey' && info.aof_enabled !== '0')
      assertAlwaysSyncs(await configOf(primary));
    try {
      await this.wait(primary, 1);
    } catch (error) {
      const { message } = describeFailure(error);
      if (!['ERR', 'NOPERM'].includes(replyCode(error) ?? '') || message.includes('replica instances')) throw error;
      const needs = this.fsync ? 'WAITAOF, with Redis 7.2 or later and "appendonly yes"' : 'WAIT';
      throw configError(
        'unsupported-server',
        `StreamBusModule: option "durability" needs ${needs}, but Redis answered "${message}". Change the server or the option.`,
      );
    }
  }

  /**
   * WAIT blocks its connection, so concurrent writes share one. Replies come in order: a WAIT that is still unanswered
   * when a write has been answered was sent after that write, and covers it.
   */
  private sharedWait(primary: Redis): Promise<boolean> {
    if (!this.waits.has(primary)) this.waits.set(primary, this.wait(primary, WAIT_MS));
    return this.waits.get(primary)!;
  }

  private async wait(primary: Redis, ms: number): Promise<boolean> {
    try {
      if (!this.fsync) return (await primary.wait(this.replicas, ms)) >= this.replicas;
      const [local, replicas] = (await primary.call('waitaof', 1, this.replicas, ms)) as [number, number];
      return local === 1 && replicas >= this.replicas;
    } finally {
      this.waits.delete(primary);
    }
  }
}

// Valkey's WAITAOF answers at once under `everysec`, long before the sync.
function assertAlwaysSyncs({ appendfsync = 'hidden' }: ServerFacts['settings']): void {
  if (appendfsync === 'always') return;
  throw configError(
    'unsupported-server',
    `StreamBusModule: on Valkey, option "durability.fsync" needs "appendfsync always", but that setting is ${appendfsync}. Set it and allow CONFIG GET, or use "durability.replicas".`,
  );
}

// The reply is deliberately not the error's `cause`: that makes the connection look for the primary again.
function passing(reply: unknown): StreamBusError {
  return new StreamBusError('REDIS_UNAVAILABLE', `Redis answered "${describeFailure(reply).message}".`, {
    reason: 'unreachable',
  });
}
