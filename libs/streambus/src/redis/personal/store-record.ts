import { configError, type StreamBusError } from '../../core/errors.js';
import type { ArchiveEnv } from '../archiving/archive-env.js';
import { isRedisStore } from './key-store.js';

type Recorded = { id: string };

/** Which store has a namespace's keys. With an archive it is recorded there too, and so outlasts Redis. */
export class StoreRecord {
  constructor(
    private readonly env: ArchiveEnv,
    private readonly usesArchive: boolean,
  ) {}

  /** Records the first store that asks, and refuses any other. With `moving`, it replaces a recorded Redis store. */
  async claim(id: string, { moving = false } = {}): Promise<void> {
    const { registry, archive, namespace } = this.env;
    const saved = await this.saved();
    const recorded = await registry.update<Recorded>(
      'store',
      'keys',
      (record) => saved ?? (!record || (moving && isRedisStore(record.id)) ? { id } : record),
    );
    if (recorded.id !== id) throw otherStore(namespace, recorded.id, id);
    if (saved || !this.usesArchive || isRedisStore(id)) return;
    const json = JSON.stringify(recorded);
    if (!(await archive.ask(({ records }) => records.swap('store', 'keys', undefined, { json })))) await this.claim(id);
  }

  async read(): Promise<string | undefined> {
    return ((await this.saved()) ?? (await this.env.registry.read<Recorded>('store', 'keys')))?.id;
  }

  private async saved(): Promise<Recorded | undefined> {
    if (!this.usesArchive) return undefined;
    const json = await this.env.archive.ask(({ records }) => records.get('store', 'keys'));
    return json === undefined ? undefined : (JSON.parse(json) as Recorded);
  }
}

export function otherStore(namespace: string, recorded: string, given: string): StreamBusError {
  if (isRedisStore(recorded) && !isRedisStore(given)) return keysNotMoved(namespace);
  return configError(
    'contradicts-record',
    `Namespace "${namespace}" has its keys of personal data in the store "${recorded}", and this is "${given}": another one, or one that has been emptied. Connect the right one.`,
  );
}

export function keysNotMoved(namespace: string): StreamBusError {
  return configError(
    'contradicts-record',
    `Namespace "${namespace}" has keys of personal data in Redis, which the store in Postgres may lack. Stop the pods that use them, and run "streambus keys move --keys URL".`,
  );
}
