import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Consuming, Contender, Counter, Counting, Place, Producer } from '../contenders/contender.js';
import { batchesOf, now, sale, type Workload } from '../workload.js';
import { type Spent, startMeter } from './meter.js';
import { type Handling, Recorder, type Recording } from './recorder.js';

/** What a pod can be told to do. */
export class Commands {
  private producer!: Producer;
  private recorder!: Recorder;
  private counter!: Counter;
  private stopWork!: () => Promise<void>;
  private readonly inspector = new Session();

  constructor(private readonly contender: Contender) {}

  async startProducing(place: Place): Promise<void> {
    this.producer = await this.contender.produce(place);
    this.stopWork = () => this.producer.close();
  }

  ask(method: keyof Producer, argument?: unknown): Promise<unknown> {
    return this.producer[method]!(argument as never);
  }

  /** One batch at a time: in one call, or in as many calls at once as it has events. */
  async publish(workload: Workload, calls: 'bulk' | 'each'): Promise<Spent> {
    const { producer } = this;
    const meter = startMeter();
    for (const batch of batchesOf(workload)) {
      await (calls === 'bulk' ? producer.addAll(batch) : Promise.all(batch.map((payload) => producer.add(payload))));
    }
    return meter();
  }

  /** Waits for no reply, so that a pause in Redis shows in every event that it delays. */
  async publishSteadily(events: number, perSecond: number): Promise<Spent> {
    const calls: Promise<unknown>[] = [];
    const meter = startMeter();
    const start = now();
    for (let n = 0; n < events; n++) {
      while (now() < start + (n * 1_000) / perSecond) await sleep(1);
      calls.push(this.producer.add({ ...sale(n), sentAt: now() }));
    }
    await Promise.all(calls);
    return meter();
  }

  async startConsuming(place: Place, how: Consuming, handling: Handling): Promise<void> {
    this.recorder = new Recorder(handling);
    this.stopWork = await this.contender.consume(place, how, this.recorder.handle);
  }

  progress(): number {
    return this.recorder.progress();
  }

  recording(): Recording {
    return this.recorder.read();
  }

  async startCounting(place: Place, how: Counting): Promise<void> {
    this.counter = await this.contender.count!(place, how);
    this.stopWork = () => this.counter.close();
  }

  async rebuild(): Promise<Spent & { total: number }> {
    const meter = startMeter();
    await this.counter.rebuild();
    return { ...meter(), total: await this.counter.total() };
  }

  async command(place: Place, count: number): Promise<Spent & { version: number }> {
    let meter!: () => Spent;
    const version = await this.contender.command!(place, count, () => (meter = startMeter()));
    return { ...meter(), version };
  }

  stop(): Promise<void> {
    return this.stopWork();
  }

  /** Fills class-validator's metadata, as the DTOs of a large application do. */
  async declareClasses(count: number): Promise<void> {
    const { IsInt, IsOptional, IsString } = await import('class-validator');
    for (let n = 0; n < count; n++) {
      class Dto {}
      for (const name of ['id', 'name', 'note']) IsString()(Dto.prototype, name);
      IsOptional()(Dto.prototype, 'note');
      IsInt()(Dto.prototype, 'amount');
    }
  }

  async startProfile(): Promise<void> {
    this.inspector.connect();
    await this.inspector.post('Profiler.enable');
    await this.inspector.post('Profiler.start');
  }

  async saveProfile(file: string): Promise<void> {
    await writeFile(file, JSON.stringify((await this.inspector.post('Profiler.stop')).profile));
  }
}
