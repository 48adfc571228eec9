import { hasCode, quote } from '../../core/errors.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { redisTime } from '../../redis/connection/time.js';
import type { SagaInstance } from '../sagas/instance-view.js';
import { SagaAdmin, sagaNames } from '../sagas/saga-admin.js';
import type { Finding } from './finding.js';

const COUNTED = 100;
/** A deadline that is less late than this may just be on its way. */
const LATE_MS = 60_000;

export async function checkSagas(env: BusEnv): Promise<Finding[]> {
  const sagas = await sagaNames(env);
  const findings = (await Promise.all(sagas.map(({ name }) => checkSaga(env, name)))).flat();
  if (findings.length > 0 || sagas.length === 0) return findings;
  return [{ check: 'sagas', level: 'ok', message: 'No instance of a saga is stuck or overdue.' }];
}

async function checkSaga(env: BusEnv, name: string): Promise<Finding[]> {
  const warning = (
    instances: SagaInstance[],
    state: 'stuck' | 'overdue',
    why: (first: SagaInstance) => string,
  ): Finding[] => {
    const [first] = instances;
    if (!first) return [];
    const count = instances.length === COUNTED ? `${COUNTED} or more instances` : plural(instances.length, 'instance');
    const message = `Saga "${name}" has ${count} ${state}, such as ${quote(first.id)}. ${why(first)}`;
    const remedy = `streambus saga list ${name} --${state}, and then redrive, "saga deadline" or "saga end"`;
    return [{ check: 'sagas', level: 'warning', message, remedy }];
  };
  try {
    const admin = await SagaAdmin.find(env, name);
    const [stuck, overdue] = [
      await admin.list({ stuck: true, limit: COUNTED }),
      await admin.list({ overdue: true, limit: COUNTED }),
    ];
    const lateMs = (await redisTime(env.redis)) - LATE_MS;
    const late = overdue.filter(({ deadlines: [first] }) => first && Date.parse(first.dueAt) < lateMs);
    return [
      ...warning(stuck, 'stuck', (first) => first.stuck?.reason ?? ''),
      ...warning(
        late,
        'overdue',
        ({ deadlines: [first] }) => `Its deadline "${first!.name}" was due at ${first!.dueAt}.`,
      ),
    ];
  } catch (error) {
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE', 'INVALID_CONFIG', 'HISTORY_TRIMMED')) throw error;
    return [
      {
        check: 'sagas',
        level: 'unknown',
        message: `The instances of saga "${name}" cannot be read.`,
        remedy: error.message,
      },
    ];
  }
}
