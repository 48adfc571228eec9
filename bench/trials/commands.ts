import type { ContenderName } from '../contenders/contender.js';
import { atDistance } from '../distance.js';
import { expectCount, type Trial } from './trial.js';

/** Commands on one aggregate, one after the other, with Redis a millisecond away. */
export function commands(contender: ContenderName, fullCount: number): Trial {
  return async (stage) => {
    const events = stage.scaled(fullCount);
    const [pod] = await stage.startPods(contender, 1);
    const far = await atDistance(stage.server.url, 1);
    const place = { url: far.url, namespace: stage.newName() };
    const { version, startedAt, endedAt } = await pod!.call('command', place, events).finally(far.close);
    expectCount('events of the aggregate', version, 2 * events);
    return { events, rate: (events * 1_000) / (endedAt - startedAt) };
  };
}
