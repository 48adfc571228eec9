import { setTimeout as last } from 'node:timers/promises';
import { until } from '../support/until.js';
import type { Pod } from './app.js';
import { same } from './look.js';
import { type Answer, Model } from './model.js';
import { Outside } from './outside.js';
import { PATIENCE, Pods } from './pods.js';
import { firstBuild, type Scenario, type Step } from './scenario.js';
import type { Servers } from './servers.js';

/** A step that was taken, and its time. A `look` stands for every time that the bus came to rest. */
export interface Taken {
  step: Step;
  place: number;
  at: number;
}

/** The manual says to try these again. */
const OUTAGES = ['TIMEOUT', 'REDIS_UNAVAILABLE', 'REDIS_BEHIND', 'ARCHIVE_UNAVAILABLE', 'KEYS_UNAVAILABLE', 'CLOSED'];

/** One scenario's pods and its model, side by side. */
export class Run {
  readonly taken: Taken[] = [];
  readonly pods: Pods;
  readonly model: Model;
  readonly outside = new Outside();
  /** Whether a call of this step was repeated, so that its first try may have had the effect. */
  repeated = false;

  constructor(servers: Servers, { features, steps }: Scenario) {
    const lease = steps.some(({ fault }) => fault) ? '1s' : '60s';
    this.pods = new Pods(servers, this.outside, lease, firstBuild(features));
    this.model = new Model(features);
  }

  /** Tells the model of a step, and gives its answer. */
  note(step: Step, place: number, at = Date.now()): Answer {
    this.taken.push({ step, place, at });
    return this.model.take(step, place, at);
  }

  /** Repeats a call through outages, on one pod after another. */
  async insist<Result>(call: (pod: Pod) => Promise<Result>, also: string[] = []): Promise<Result> {
    for (const end = Date.now() + PATIENCE.timeoutMs; ; await last(20)) {
      const pod = await until('there is a pod', () => this.pods.next(), PATIENCE);
      try {
        return await call(pod);
      } catch (error: any) {
        if (!this.outside.mayRepeat || ![...OUTAGES, ...also].includes(error.code) || Date.now() > end) throw error;
        this.repeated = true;
      }
    }
  }

  /** Of two calls at once, only one stores each event. After a repeat, the try whose answer was lost may have had the effect. */
  compare(answers: any[], expected: any): void {
    const { duplicates: wanted, ...rest } = expected ?? {};
    for (const { message = '', duplicates: _, ...answer } of answers.map((each) => each ?? {}))
      if (!(this.repeated && 'result' in answer)) same(`the answer (${message})`, answer, rest);
    for (const [place, isDuplicate] of (wanted ?? []).entries()) {
      const stored = answers.filter(({ duplicates }) => !duplicates[place]).length;
      if (stored > 0 || !this.repeated) same(`how many calls have stored event ${place}`, stored, isDuplicate ? 0 : 1);
    }
  }
}
