import { randomBytes } from 'node:crypto';
import { setTimeout as last } from 'node:timers/promises';
import pg from 'pg';
import { pino } from 'pino';
import { replaceData } from '../support/redis.js';
import { until } from '../support/until.js';
import type { Pod } from './app.js';
import { appOf } from './calls.js';
import { Link } from './link.js';
import type { Outside } from './outside.js';
import type { Build, Fault } from './scenario.js';
import type { Servers } from './servers.js';

export const PATIENCE = { timeoutMs: Number(process.env.MODEL_PATIENCE_MS ?? 20_000) };
const OUTAGE_MS = 100;
const EXPECTED = /Poison|Flaky|Nothing handles SIGTERM|does not run in this application/;

interface Member {
  pod: Pod;
  links: { redis: Link; postgres: Link };
  /** Without `gracefully`, the servers hear nothing more from it, as after a SIGKILL. */
  end(gracefully: boolean): Promise<void>;
}

/** The pods of one scenario, and what can go wrong for them. Each has its own links to the servers. */
export class Pods {
  readonly namespace = `model-${randomBytes(5).toString('hex')}`;
  /** Warnings and errors of all pods. */
  readonly log: string[] = [];
  readonly struck: Fault[] = [];
  backup: Buffer | undefined;
  private current: Member[] = [];
  /** Those of the build before, while a rolling deploy is under way. */
  private old: Member[] = [];
  /** The boot of the pod that replaces a killed one. */
  private replacing: Promise<void> | undefined;
  private turn = 0;
  private booted = 0;

  constructor(
    private readonly servers: Servers,
    private readonly outside: Outside,
    private readonly lease: string,
    public build: Build,
  ) {}

  /** Each in turn. None while the only one is being replaced. */
  next(): Pod | undefined {
    return this.current[this.turn++ % this.current.length]?.pod;
  }

  async deploy(build: Build, rolling: boolean): Promise<void> {
    await this.finishDeploy();
    // Or that pod would join the new ones, with the old build.
    await this.replacing;
    this.old = this.current.splice(0);
    if (!rolling) await this.finishDeploy();
    this.build = build;
    await Promise.all(Array.from({ length: build.pods }, () => this.start()));
    for (const { pod } of this.current) {
      await until(
        'a new pod is ready',
        () => {
          const { status, problems } = pod.health.readiness();
          if (status === 'up') return true;
          throw new Error(JSON.stringify(problems));
        },
        PATIENCE,
      );
    }
  }

  async finishDeploy(): Promise<void> {
    await Promise.all(this.old.splice(0).map((member) => member.end(true)));
  }

  /** Whether old pods are running that cannot read what the new ones publish. Edition 2 raises the schema. */
  hasOlderSchema(): boolean {
    return this.build.edition > 1 && this.old.some(({ pod }) => pod.build.edition < 2);
  }

  async strike(fault: Fault): Promise<void> {
    const { servers } = this;
    this.struck.push(fault);
    switch (fault) {
      case 'kill a pod':
        // One that is still booting is not among them.
        if (this.current.length === 0) return;
        void this.current.shift()!.end(false);
        return (this.replacing = this.start());
      case 'cut Redis off':
      case 'cut Postgres off': {
        const links = [...this.old, ...this.current].map(
          (member) => member.links[fault === 'cut Redis off' ? 'redis' : 'postgres'],
        );
        for (const link of links) link.cut();
        await last(OUTAGE_MS);
        for (const link of links) link.restore();
        return;
      }
      case 'crash Redis':
        return servers.redis.restart();
      case 'flush':
        return servers.flush();
      case 'empty Redis':
        return replaceData([servers.redis]);
      case 'old file':
        return replaceData([servers.redis], this.backup);
    }
  }

  async stop(gracefully: boolean): Promise<void> {
    const ends = [...this.old.splice(0), ...this.current.splice(0)].map((member) => member.end(gracefully));
    if (gracefully) await Promise.all(ends);
  }

  private async start(): Promise<void> {
    const { servers, outside, namespace, lease, build } = this;
    const [redis, postgres] = [new Link(), new Link()];
    const pool = new pg.Pool({ connectionString: servers.database.url, stream: postgres.socket, max: 8 }).on(
      'error',
      () => {},
    );
    const name = `pod ${++this.booted}`;
    let alive = true;
    const write = (line: string) =>
      alive && !EXPECTED.test(line) && this.log.push(`${new Date().toISOString().slice(17, 23)} ${line.trim()}`);
    const logger = pino({ level: 'warn', base: { name }, timestamp: false }, { write });
    const { startPod } = await appOf(build.edition);
    const around = { outside, namespace, lease, isAlive: () => alive };
    const pod = await startPod(build, around, { redis: redis.redisOptions(servers.redis), pool, logger });
    async function end(gracefully: boolean): Promise<void> {
      alive = gracefully;
      if (!gracefully) for (const link of [redis, postgres]) link.cut();
      await pod.close();
      await pool.end();
    }
    this.current.push({ pod, links: { redis, postgres }, end });
  }
}
