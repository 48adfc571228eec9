import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { projectRoot } from '../../test/support/child.js';

const PACKAGES = ['@event-driven-io/emmett@0.42.0', '@event-driven-io/emmett-postgresql@0.42.0'];
/** Only this benchmark needs it, so it is no dependency of the project. */
const FOLDER = join(projectRoot, '.cache/emmett');

interface Event {
  type: 'paid';
  data: { pence: number };
}
interface Store {
  schema: { migrate(): Promise<unknown> };
  close(): Promise<void>;
}
interface Emmett {
  getPostgreSQLEventStore(url: string): Store;
  CommandHandler(decider: {
    initialState(): number;
    evolve(pence: number, event: Event): number;
  }): (store: Store, stream: string, decide: (pence: number) => Event) => Promise<{ newState: number }>;
}

/** Emmett with its defaults. `command` loads an account, adds the payment, and gives the new balance. */
export async function startEmmett(url: string) {
  if (!existsSync(join(FOLDER, 'package-lock.json')))
    execFileSync('npm', ['install', '--prefix', FOLDER, '--ignore-scripts', ...PACKAGES], { stdio: 'inherit' });
  const load = createRequire(join(FOLDER, 'package.json')) as (name: string) => Emmett;
  const store = load('@event-driven-io/emmett-postgresql').getPostgreSQLEventStore(url);
  await store.schema.migrate();
  const handle = load('@event-driven-io/emmett').CommandHandler({
    initialState: () => 0,
    evolve: (pence, { data }) => pence + data.pence,
  });
  return {
    command: async (account: string, data: { pence: number }) =>
      (await handle(store, account, () => ({ type: 'paid', data }))).newState,
    close: () => store.close(),
  };
}
