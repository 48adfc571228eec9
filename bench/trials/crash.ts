import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConsumerGroupOptions } from 'nestjs-streambus';
import { waitForZero } from '../wait.js';
import { expectCount, type Trial } from './trial.js';

const QUIET_MS = 100;

/** Kills a consumer in the middle of a backlog, lets another finish, and sees which events ran. */
export function crash(fullEvents: number, options: ConsumerGroupOptions): Trial {
  return async (stage) => {
    const events = stage.scaled(fullEvents);
    const { place, producer } = await stage.backlog('bus', { events });
    const how = { groups: [stage.newName()], options: { ...options, lease: '1s' } };
    const pods = await stage.startPods('bus', 2);
    const [victim, survivor] = [pods[0]!, pods[1]!];

    const folder = mkdtempSync(join(tmpdir(), 'streambus-bench-'));
    const file = join(folder, 'tally');
    let before: Uint8Array;
    try {
      victim.send('startConsuming', place, how, { events, crash: { after: events >> 1, file } });
      await waitForZero('process that should have been killed', () => Number(victim.alive));
      before = readFileSync(file);
    } finally {
      rmSync(folder, { recursive: true });
    }

    await survivor.call('startConsuming', place, how, { events });
    await waitForZero('events unfinished', () => producer.unfinished(how.groups));
    // What runs at most once is in no figure of Redis's, so the survivor may still be at work.
    for (let seen = -1, handled = 0; seen !== handled; handled = await survivor.call('progress')) {
      seen = handled;
      await sleep(QUIET_MS);
    }
    await survivor.call('stop');

    const runs = Array.from((await survivor.call('recording')).tally, (after, n) => after + before[n]!);
    const missing = runs.filter((count) => count === 0).length;
    if (options.delivery !== 'at-most-once') expectCount('events missing', missing, 0);
    return {
      missing,
      repeated: runs.filter((count) => count > 1).length,
      handledPercent: 100 - (100 * missing) / events,
    };
  };
}
