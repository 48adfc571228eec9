import { hash } from 'node:crypto';
import { type Sample, SAMPLE_FIELDS } from '../../core/reporting/sample.js';
import type { BusEnv } from '../bus-env.js';
import { namespaceKey } from '../namespace/keys.js';

const REQUEST_KEPT_MS = 600_000;
const [SAMPLES_KEPT, SAMPLES_KEPT_MS] = [1_440, 86_400_000];

/** Claims a request with an empty answer, or records its answer. Gives what was there before. */
export function noteRequest({ redis, namespace }: BusEnv, requestId: string, answer: string): Promise<string | null> {
  const key = namespaceKey(namespace, `request:${hash('sha1', requestId)}`);
  return redis.script('control/claim-request', [key], [REQUEST_KEPT_MS, answer]);
}

/** True for the first process that asks within a period of sampling. */
export async function takeSamplingTurn({ redis, namespace, timing }: BusEnv, atMs: number): Promise<boolean> {
  const turn = namespaceKey(namespace, `sampling:${Math.floor(atMs / timing.sampleMs)}`);
  return (await redis.call('SET', turn, '', 'NX', 'PX', 2 * timing.sampleMs)) !== null;
}

export async function addSample(env: BusEnv, group: string | undefined, sample: Sample): Promise<void> {
  const key = samplesKey(env, group);
  await Promise.all([
    env.redis.call('RPUSH', key, SAMPLE_FIELDS.map((field) => sample[field]).join(' ')),
    env.redis.call('LTRIM', key, -SAMPLES_KEPT, -1),
    env.redis.call('PEXPIRE', key, SAMPLES_KEPT_MS),
  ]);
}

/** The samples of the 24 hours before `now`, oldest first. */
export async function samplesBefore(env: BusEnv, group: string | undefined, now: number): Promise<Sample[]> {
  const lines = await env.redis.call<string[]>('LRANGE', samplesKey(env, group), 0, -1);
  const samples = lines.map((line) => {
    const values = line.split(' ').map(Number);
    return Object.fromEntries(SAMPLE_FIELDS.map((field, place) => [field, values[place]])) as Sample;
  });
  return samples.filter(({ atMs }) => now - atMs <= SAMPLES_KEPT_MS);
}

function samplesKey({ namespace }: BusEnv, group: string | undefined): string {
  return namespaceKey(namespace, group === undefined ? 'samples' : `samples:${group}`);
}
