import { concatMap, defer, type Observable, startWith } from 'rxjs';
import { EntryDecoder } from '../core/events/decode.js';
import { type Observation, type Observed, type Observers, startsOf } from '../core/observing/observe.js';
import { compareIds, ZERO_ID } from '../core/log/stream-id.js';
import type { Recording } from './recording.js';

/** Gives observers each event as it is recorded. */
export class RecordedObservers implements Observers {
  constructor(private readonly recording: Recording) {}

  observe({ topic, definitions, from }: Observation): Observable<Observed> {
    const { entries, added } = this.recording;
    const decoder = new EntryDecoder({}, definitions);
    return defer(() => {
      const start = startsOf(from, { name: topic, partitions: 1 })[0]!;
      const after = start === 'now' ? ZERO_ID : start;
      let next = start === 'now' ? entries.length : 0;
      // It reads on to the end, so it also gives what its own subscriber publishes meanwhile.
      function* unread(): Generator<Observed> {
        while (next < entries.length) {
          const { receipt, fields } = entries[next++]!;
          if (receipt.topic !== topic || compareIds(receipt.id, after) <= 0) continue;
          const decoded = decoder.decode(fields);
          if (decoded.kind === 'event')
            yield { id: receipt.id, event: decoded.event, partition: 0, meta: decoded.meta };
        }
      }
      return added.pipe(startWith(undefined), concatMap(unread));
    });
  }
}
