import { hash } from 'node:crypto';
import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import { hasRetention } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { namespaceKey } from '../namespace/keys.js';
import { takeTurns } from './take-turns.js';
import { trimStep } from './trim-step.js';

const INTERVAL_MS = 1_000;

/** Keeps the topics that this process uses within their retention. */
export class Trimmer implements Activity {
  readonly name = 'retention';
  readonly mainLoop: Loop;
  private isBehind = false;

  constructor(private readonly env: BusEnv) {
    this.mainLoop = new Loop('Trimming topics', (stopping) => this.inTurn(stopping), env);
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    const { topics, registry, clock } = this.env;
    const retained = topics.used().filter(hasRetention);
    if (retained.length === 0) return INTERVAL_MS;
    // Include every recorded group: one destroyed from outside returns at its old position, and needs its entries.
    const recorded = [...(await registry.list<GroupRecord>('group'))];
    const steps = retained.flatMap((topic) => {
      const groups = recorded.filter(([, record]) => record.topics.includes(topic.name)).map(([name]) => name);
      return topics.streams(topic).map((stream) => trimStep(this.env, stream, [...groups]));
    });
    return (await takeTurns(steps, clock, stopping)) ? 0 : INTERVAL_MS;
  }

  /** Of the processes that use the same topics, one trims in each interval. */
  private async inTurn(stopping: AbortSignal): Promise<number> {
    const { topics, redis, namespace } = this.env;
    const names = topics
      .used()
      .filter(hasRetention)
      .map(({ name }) => name);
    if (names.length === 0) return INTERVAL_MS;
    const turn = namespaceKey(namespace, `trimming:${hash('sha1', names.toSorted().join())}`);
    // A full Redis refuses the SET, and that is when trimming matters most, so go ahead.
    const hasTurn =
      this.isBehind || (await redis.call('SET', turn, '', 'NX', 'PX', INTERVAL_MS * 0.9).catch(() => true));
    if (!hasTurn) return INTERVAL_MS;
    // Keep the turn if the pass fails. Otherwise a skipped turn would look like a recovery.
    this.isBehind = true;
    const waitMs = await this.runOnce(stopping);
    this.isBehind = waitMs === 0;
    return waitMs;
  }
}
