import type { Activity, Condition } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import { sameStreams } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import type { FormatGuard } from '../migrating/format-guard.js';

/** Records the configured topics, follows changes to them, and notices when Redis is away, has lost its data or has another format. */
export class RegistryWatch implements Activity {
  readonly name = 'redis';
  readonly mainLoop: Loop;

  constructor(
    private readonly env: BusEnv,
    private readonly format: FormatGuard | undefined,
    private readonly onDataLost: () => void,
  ) {
    this.mainLoop = new Loop('Reaching Redis', () => this.runOnce(), env);
  }

  async prepare(): Promise<void> {
    await this.env.topics.refresh();
    await this.env.topics.resolveConfigured();
  }

  condition(): Condition {
    return { notReady: this.mainLoop.failureLog.reason, notLive: this.format?.outdated?.message };
  }

  async runOnce(): Promise<number> {
    await this.format?.renew();
    const before = this.env.topics.used();
    const topics = await this.env.topics.refresh();
    for (const topic of before) {
      if (sameStreams(topic, this.env.topics.peek(topic.name)!)) continue;
      this.env.logger.warn(
        { topic: topic.name },
        'The topic has moved to other streams; restart this process if it reads the topic',
      );
    }
    if (topics.length > 0) {
      this.env.logger.error(
        { topics },
        'Redis has lost the records of this namespace, and perhaps its events; recording them again',
      );
    }
    // The topics alone do not tell: the archive or another process may have restored them already.
    if (topics.length > 0 || this.format?.wasForgotten) this.onDataLost();
    if (this.format) this.format.wasForgotten = false;
    return this.env.timing.registryPollMs;
  }
}
