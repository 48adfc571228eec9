import { compile } from '../scripts/lib/compile.mjs';
import { launchPostgres } from '../scripts/lib/postgres.mjs';
import { type ContenderName, loadContender, type Place, type Producer } from './contenders/contender.js';
import { launchNats } from './nats-server.js';
import { Pod } from './pod/pod.js';
import type { Server } from './server.js';
import { batchesOf, type Workload } from './workload.js';

/** A stream or queue, and a producer for filling and inspecting it. */
export interface Site {
  place: Place;
  producer: Producer;
}

/** What the trials of one row share. Everything that it starts ends with `close`. */
export class Stage {
  /** Where the running trial's CPU profiles go, without the ending. */
  profilePath: string | undefined;
  private names = 0;
  private readonly pods: Pod[] = [];
  private readonly sites: Site[] = [];
  private readonly remembered = new Map<string, Promise<unknown>>();
  private postgres: ReturnType<typeof launchPostgres> | undefined;
  private nats: ReturnType<typeof launchNats> | undefined;

  constructor(
    readonly server: Server,
    private readonly scale: number,
  ) {}

  scaled(events: number): number {
    return Math.max(10, Math.round(events * this.scale));
  }

  newName(): string {
    return `b${++this.names}`;
  }

  /** Makes a value once for the row. */
  once<Value>(key: unknown[], make: () => Promise<Value>): Promise<Value> {
    const text = JSON.stringify(key);
    if (!this.remembered.has(text)) this.remembered.set(text, make());
    return this.remembered.get(text) as Promise<Value>;
  }

  async startPods(contender: ContenderName, count: number): Promise<Pod[]> {
    if (contender === 'release') await this.compileRelease();
    const pods = Array.from({ length: count }, () => new Pod(contender));
    this.pods.push(...pods);
    await Promise.all(pods.map(({ started }) => started));
    return pods;
  }

  async newSite(contender: ContenderName, workload: Workload = { events: 0 }): Promise<Site> {
    const { url } = contender === 'nats' ? await (this.nats ??= launchNats()) : this.server;
    const place = { url, namespace: this.newName() };
    const producing =
      contender === 'release' ? this.releasedProducer(place) : (await loadContender(contender)).produce(place);
    const site = { place, producer: await producing };
    this.sites.push(site);
    for (const batch of batchesOf(workload)) await site.producer.addAll(batch);
    return site;
  }

  /** A stream is filled once, and read by a new group in each trial. A queue is filled every time. */
  async backlog(contender: ContenderName, workload: Workload): Promise<Site> {
    const fill = () => this.newSite(contender, workload);
    return (await loadContender(contender)).keepsEvents ? this.once([contender, workload], fill) : fill();
  }

  async postgresUrl(): Promise<string> {
    return (await (this.postgres ??= launchPostgres())).url;
  }

  async endPods(): Promise<void> {
    await Promise.all(this.pods.splice(0).map((pod) => pod.kill()));
  }

  /** Ends every connection to Redis, and leaves the data. */
  async disconnect(): Promise<void> {
    await this.endPods();
    await Promise.all(this.sites.splice(0).map(({ producer }) => producer.close()));
    this.remembered.clear();
  }

  async close(): Promise<void> {
    await this.disconnect();
    // A failure to start has been reported by the trial that asked for it.
    for (const server of [this.postgres, this.nats]) await (await server?.catch(() => undefined))?.stop();
    await this.server.flush();
  }

  private compileRelease(): Promise<unknown> {
    return this.once(['release'], () => compile({ release: true }));
  }

  /** In a pod, since this process would migrate the namespace to its own format. */
  private async releasedProducer(place: Place): Promise<Producer> {
    await this.compileRelease();
    const pod = new Pod('release');
    await pod.started;
    await pod.call('startProducing', place);
    const ask = (method: keyof Producer) => (argument?: unknown) => pod.call('ask', method, argument) as Promise<never>;
    return {
      add: ask('add'),
      addAll: ask('addAll'),
      stored: ask('stored'),
      unfinished: ask('unfinished'),
      forget: ask('forget'),
      close: () => pod.kill(),
    };
  }
}
