// What a run is made of: the features that are on, and a history of steps. All of it is plain JSON.

export interface Features {
  /** With `'later'`, a deploy switches it on. */
  archive: 'never' | 'always' | 'later';
  /** An archived stream keeps only two events in Redis. */
  trims: boolean;
  partitions: boolean;
  outbox: boolean;
  schedules: boolean;
  sagas: 'none' | 'restart' | 'ignore';
  transact: boolean;
  /** Where the keys are. Beside an archive that is always Postgres. */
  erasure: 'none' | 'redis' | 'postgres';
  renames: boolean;
  indexes: boolean;
  limits: 'none' | 'group' | 'key' | 'tenant' | 'breaker';
  import: boolean;
  batches: boolean;
  onDead: 'hold' | 'continue';
  ledger: 'redis' | 'postgres';
  views: 'redis' | 'postgres' | 'memory';
  snapshots: 'none' | 'own' | 'shared';
  pods: 1 | 2;
}

export const PLAIN: Features = {
  archive: 'never',
  trims: false,
  partitions: false,
  outbox: false,
  schedules: false,
  sagas: 'none',
  transact: false,
  erasure: 'none',
  renames: false,
  indexes: false,
  limits: 'none',
  import: false,
  batches: false,
  onDead: 'hold',
  ledger: 'redis',
  views: 'redis',
  snapshots: 'none',
  pods: 1,
};

export const LOSSES = ['flush', 'empty Redis', 'old file'] as const;
export const FAULTS = ['kill a pod', 'cut Redis off', 'cut Postgres off', 'crash Redis', ...LOSSES] as const;
export type Fault = (typeof FAULTS)[number];

export type Call =
  | { do: 'publish'; payments: number[] }
  | { do: 'publish changed'; payment: number }
  | { do: 'append'; payments: number[]; stale: boolean }
  | { do: 'withdraw' | 'transfer'; command: number; changed: boolean }
  | { do: 'outbox'; payments: number[]; commit: boolean }
  | { do: 'schedule soon'; payment: number }
  | { do: 'schedule later'; payment: number; name: string }
  | { do: 'cancel'; name: string }
  | { do: 'order'; order: string; patience: 'short' | 'long' }
  | { do: 'ship'; order: string }
  | { do: 'read'; wallet: string };

export type Operation =
  | { do: 'look' | 'an hour passes' | 'redrive' | 'skip' | 'rebuild' | 'rollback' | 'replay' | 'back up' }
  | { do: 'pause'; group: 'billing' | 'checkout' }
  | { do: 'repair' | 'stall and skip'; wallet: string }
  | { do: 'end instance'; order: string }
  | { do: 'erase'; person: string }
  | { do: 'import'; file: number; lines: number };

export type Deploy = { do: 'deploy'; change: 'nothing' | 'names' | 'view' | 'archive'; rolling: boolean };

export type Step = (Call | Operation | Deploy) & {
  /** Strikes this many milliseconds after the step has begun. */
  fault?: [Fault, number];
  /** Two pods make the call at the same time. */
  twice?: boolean;
};

const CALLS = /^(publish|append|withdraw|transfer|outbox|schedule|cancel|order|ship|read)/;

export const isCall = (step: Step): step is Step & Call => CALLS.test(step.do);

export interface Scenario {
  features: Features;
  steps: Step[];
}

/** What is deployed. */
export interface Build extends Features {
  /** 1 renames the type, the group and the saga. 2 stores the new name, and raises the schema. */
  edition: number;
  viewVersion: number;
  archived: boolean;
}

export const firstBuild = (features: Features): Build => ({
  ...features,
  edition: 0,
  viewVersion: 1,
  archived: features.archive === 'always',
});

export function nextBuild(build: Build, { change }: Deploy): Build {
  if (change === 'names') return { ...build, edition: Math.min(build.edition + 1, 2) };
  if (change === 'view') return { ...build, viewVersion: build.viewVersion + 1, indexes: !build.indexes };
  return change === 'archive' ? { ...build, archived: true } : build;
}

/** Whether a step means anything with these features. The others are left out of a history. */
export function applies(step: Step, features: Features): boolean {
  switch (step.do) {
    case 'outbox':
    case 'import':
      return features[step.do];
    case 'transfer':
      return features.transact;
    case 'schedule soon':
    case 'schedule later':
    case 'cancel':
      return features.schedules;
    case 'an hour passes':
      return features.schedules || features.sagas !== 'none';
    case 'order':
    case 'ship':
    case 'end instance':
      return features.sagas !== 'none';
    case 'pause':
      return step.group === 'billing' || features.sagas !== 'none';
    case 'erase':
      return features.erasure !== 'none';
    case 'back up':
      return features.archive !== 'never';
    case 'rebuild':
    case 'rollback':
    case 'replay':
    case 'repair':
    case 'stall and skip':
      return features.views !== 'memory';
    case 'deploy':
      return step.change === 'names' ? features.renames : step.change !== 'archive' || features.archive === 'later';
    default:
      return true;
  }
}
