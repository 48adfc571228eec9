import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupStatus } from '../groups/group-status.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import type { ProjectionStatus } from '../projections/projection-status.js';
import { skippedEvents } from '../projections/skipped.js';
import { SagaAdmin, sagaNames } from '../sagas/saga-admin.js';
import { COUNTED, type Facts, type Failing, type Skipped } from './facts.js';

async function groupsWith(env: BusEnv, rows: GroupStatus[], figure: 'waiting' | 'dead'): Promise<RecordedGroup[]> {
  const names = new Set(rows.filter((row) => row[figure] > 0).map(({ name }) => name));
  return names.size === 0 ? [] : (await RecordedGroup.list(env)).filter(({ name }) => names.has(name));
}

export async function readFailing(env: BusEnv, rows: GroupStatus[]): Promise<Map<string, Failing>> {
  const failing = new Map<string, Failing>();
  for (const { name, targets } of await groupsWith(env, rows, 'waiting')) {
    const parts = await Promise.all(targets.map((target) => target.lastRetries()));
    const retries = parts.flatMap((part) => part.retries);
    const counts = new Map<string, number>();
    for (const { error } of retries) counts.set(error, (counts.get(error) ?? 0) + 1);
    const [error] = [...counts].sort((a, b) => b[1] - a[1])[0] ?? [];
    if (error === undefined) continue;
    const sinceMs = retries.reduce((least, retry) => Math.min(least, retry.sinceMs), Infinity);
    failing.set(name, { keys: retries.length, isPart: parts.some(({ isPart }) => isPart), error, sinceMs });
  }
  return failing;
}

export async function readFirstDead(env: BusEnv, rows: GroupStatus[]): Promise<Facts['firstDead']> {
  const first = new Map<string, { error: string; atMs: number }>();
  for (const { name, targets } of await groupsWith(env, rows, 'dead')) {
    const firsts = (await Promise.all(targets.map((target) => target.deadLetters({ limit: 1 })))).flat();
    const [oldest] = firsts.map(({ letter }) => letter).sort((a, b) => a.at - b.at);
    if (oldest) first.set(name, { error: oldest.error, atMs: oldest.at });
  }
  return first;
}

export async function readSkipped(env: BusEnv, projections: ProjectionStatus[]): Promise<Map<string, Skipped>> {
  const all = new Map<string, Skipped>();
  for (const projection of projections) {
    const skipped = { events: 0, isPart: false, trimmed: false };
    let looked = 0;
    for await (const { id } of skippedEvents(env, projection)) {
      skipped.isPart = ++looked > COUNTED;
      if (skipped.isPart) break;
      if (id === undefined) skipped.trimmed = true;
      else skipped.events++;
    }
    if (looked > 0) all.set(projection.name, skipped);
  }
  return all;
}

export async function readSagas(env: BusEnv): Promise<Facts['sagas']> {
  return Promise.all(
    (await sagaNames(env)).map(async ({ name }) => {
      const admin = await SagaAdmin.find(env, name);
      const stuck = await admin.list({ stuck: true, limit: COUNTED });
      return { name, stuck, overdue: await admin.list({ overdue: true, limit: COUNTED }) };
    }),
  );
}
