import { toKey } from '../../core/events/identifier.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { lineOf } from '../lines/export-lines.js';
import { awaitRecovery, personalType } from './after-loss.js';
import { Subjects } from './subjects.js';

/** One decrypted line for each event with the subject's personal data, topic by topic. Reads the whole history. */
export async function* exportSubject(env: BusEnv, given: string | number): AsyncGenerator<string> {
  const subject = toKey(given, 'subject');
  env.personal.assertGiven();
  await awaitRecovery(env, [personalType]);
  for (const [streams, subjects] of await Subjects.ofTopics(env)) {
    for (const stream of streams) {
      for await (const entries of subjects.owned(stream, ZERO_ID, (await env.log.extent(stream)).last)) {
        for (const { id, fields } of entries.filter((entry) => entry.subjects.includes(subject)))
          yield lineOf(env, { stream, id, fields: await env.personal.openOne(fields), part: [1, 1] });
      }
    }
  }
}
