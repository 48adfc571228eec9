import type { GroupOptions } from './group-options.js';

/** What `Priority` needs to know about a consumer. */
export interface Contender {
  readonly topic: string;
  /** It has an entry that may start now. */
  readonly ready: boolean;
  /** It has a backlog, of which more is about to arrive. */
  readonly expecting: boolean;
}

interface Share<Consumer> {
  weight: number;
  consumers: Consumer[];
  /** Starts so far, divided by the weight. The topic that is furthest behind goes next. */
  progress: number;
  turn: number;
}

export function weightOf(topic: string, option: GroupOptions['priority']): number {
  return option && Object.hasOwn(option.weights, topic) ? option.weights[topic]! : 1;
}

/** Decides which stream's entry starts next. */
export class Priority<Consumer extends Contender> {
  private readonly shares: Share<Consumer>[];
  private progress = 0;

  constructor(
    private readonly consumers: readonly Consumer[],
    private readonly option: GroupOptions['priority'],
  ) {
    this.shares = [...new Set(consumers.map(({ topic }) => topic))].map((topic) => ({
      weight: weightOf(topic, option),
      consumers: consumers.filter((consumer) => consumer.topic === topic),
      progress: 0,
      turn: 0,
    }));
  }

  get hasReady(): boolean {
    return this.consumers.some(({ ready }) => ready);
  }

  /**
   * Undefined if nothing may start. With weights, it also waits for the next batch of the topic whose turn it is;
   * otherwise the fetch rate, not the weights, would decide the shares of fast handlers. With `evenly`, the weights
   * do not count.
   */
  next(evenly: boolean): Consumer | undefined {
    if (this.consumers.length === 1) return this.consumers.find(({ ready }) => ready);
    let best: Share<Consumer> | undefined;
    for (const share of this.shares) {
      if (!share.consumers.some(this.contends)) continue;
      // A topic earns no credit while it has no work.
      share.progress = Math.max(share.progress, this.progress);
      if (!best || this.goesBefore(share, best, evenly)) best = share;
    }
    const consumer = best && nextReady(best);
    if (!best || !consumer) return undefined;
    this.progress = best.progress;
    // Probes alternate between two kinds, so in exact turns each of two topics would only ever get one kind.
    best.progress += evenly ? 0.5 + Math.random() : 1 / best.weight;
    return consumer;
  }

  private readonly contends = (consumer: Consumer): boolean =>
    consumer.ready || (this.option !== undefined && consumer.expecting);

  private goesBefore(a: Share<Consumer>, b: Share<Consumer>, evenly: boolean): boolean {
    if (!evenly && this.option?.strict && a.weight !== b.weight) return a.weight > b.weight;
    return a.progress < b.progress || (a.progress === b.progress && a.weight > b.weight);
  }
}

function nextReady<Consumer extends Contender>(share: Share<Consumer>): Consumer | undefined {
  for (let tried = 0; tried < share.consumers.length; tried++) {
    const consumer = share.consumers[(share.turn = (share.turn + 1) % share.consumers.length)]!;
    if (consumer.ready) return consumer;
  }
  return undefined;
}
