import { countRead, queryRead, type ReadGeneration, type StoreRead } from '../views/reads.js';
import type { JobRun } from './job-run.js';
import type { JobRecord, JobRequest } from './job.js';
import { Rebuild } from './rebuild.js';
import { Repair } from './repair.js';
import { Replay } from './replay.js';
import { skip } from './skip.js';

type RequestOf<Kind> = Extract<JobRequest, { kind: Kind }>;

interface JobKind<Request> {
  perform(run: JobRun, request: Request): Promise<void>;
  /** It takes a moment, so it does not queue behind a rebuild. */
  quick?: true;
  /** It ends by switching readers to another generation. */
  switches?: true;
  /** It changes nothing, and logs and lists leave it out. */
  unlisted?: true;
}

const JOB_KINDS: { [Kind in JobRequest['kind']]: JobKind<RequestOf<Kind>> } = {
  replay: { perform: (run, request) => new Replay(run, request).perform() },
  rebuild: { perform: (run) => new Rebuild(run).perform(), switches: true },
  rollback: { perform: (run) => new Rebuild(run).perform(), switches: true },
  repair: { perform: (run, request) => new Repair(run, request).perform(), quick: true },
  skip: { perform: (run, { event }) => skip(run, event), quick: true },
  read: { perform: readDocument, quick: true, unlisted: true },
  query: { perform: (run, query) => answer(run, queryRead, query), quick: true, unlisted: true },
  count: { perform: (run, query) => answer(run, countRead, query), quick: true, unlisted: true },
};

export function kindOf({ request }: JobRecord): JobKind<JobRequest> {
  return JOB_KINDS[request.kind];
}

async function readDocument({ job, env, follower }: JobRun, { document }: RequestOf<'read'>): Promise<void> {
  const number = await follower.withActive(({ generation }) => generation);
  job.document = (await env.store.get(number, document)).found;
}

async function answer<Asked>(
  { job, env, follower }: JobRun,
  readOf: (projection: string, generation: ReadGeneration, asked: Asked) => StoreRead<unknown>,
  asked: Asked,
): Promise<void> {
  const number = await follower.withActive(({ generation }) => generation);
  const read = readOf(env.name, { number, indexes: env.definition.indexes }, asked);
  job.document = JSON.stringify((await read(env.store)).found);
}
