import { within } from '../core/time/clock.js';
import { FailureLog } from '../core/background/failure-log.js';
import { diagnose } from '../ops/doctor/doctor.js';
import { gatherFacts } from '../ops/doctor/gather.js';
import type { BusEnv } from '../redis/bus-env.js';

export type Status = Awaited<ReturnType<typeof readStatus>>;

/** Well under Prometheus's scrape timeout: a silent Redis must not cost the application its other metrics. */
const PATIENCE_MS = 4_000;

/** Reads the status once for all the gauges of a scrape. It gives undefined if Redis fails or is slow, and never rejects. */
export function statusReader(env: BusEnv): () => Promise<Status | undefined> {
  const failureLog = new FailureLog('Reading the gauges', env.logger, env.clock);
  const late = () => new Error(`Redis did not answer in ${PATIENCE_MS} ms.`);
  let reading: Promise<Status | undefined> | undefined;

  async function readInTime(): Promise<Status | undefined> {
    try {
      const status = await within(env.clock, PATIENCE_MS, readStatus(env), late);
      failureLog.succeeded();
      return status;
    } catch (error) {
      failureLog.failed(error);
      return undefined;
    }
  }
  return () => (reading ??= readInTime().finally(() => (reading = undefined)));
}

async function readStatus(env: BusEnv) {
  const facts = await gatherFacts(env);
  const { groups, projections, topics, sagas = [], recurring = [] } = facts.status;
  const findings = diagnose(facts).findings.filter(({ level }) => level !== 'ok');
  return { groups, projections, archived: topics.filter(({ archive }) => archive), sagas, recurring, findings };
}
