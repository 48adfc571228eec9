import type { AggregateRoot, EventBus } from '@nestjs/cqrs';
import { configError, quote, StreamBusError } from '../core/errors.js';
import type { EventStore } from '../core/event-store/event-store.js';
import { isEvent } from '../core/events/event-type.js';
import type { Receipt } from '../core/publishing/receipt.js';
import type { UnawaitedWork } from './unawaited-work.js';

/** What the repository uses of an `AggregateRoot`. */
export type StoredRoot = Pick<
  AggregateRoot,
  'loadFromHistory' | 'getUncommittedEvents' | 'commit' | 'publish' | 'publishAll'
>;

/** Loads the aggregates of `@nestjs/cqrs` from the event store, and commits them at the loaded version. Inject it anywhere. */
export class AggregateRepository {
  /** By aggregate: its commits so far. */
  private readonly commits = new WeakMap<object, Promise<Receipt[]>>();

  private readonly awaited = new WeakSet<object>();
  private readonly loaded = new WeakSet<object>();

  /** @internal */
  constructor(
    private readonly store: EventStore,
    private readonly eventBus: () => EventBus,
    private readonly unawaited: UnawaitedWork,
  ) {}

  /**
   * Applies the key's history to `root`, a new aggregate, and returns it. Its `commit()` then appends at the loaded
   * version, so `mergeObjectContext` is not needed. Fails as `EventStore.read` does, and with `UNKNOWN_EVENT` for an
   * event type that has no class.
   */
  async load<Root extends StoredRoot>(topic: string, key: string | number, root: Root): Promise<Root> {
    let version = 0;
    await this.store.protect(topic, root.constructor.name);
    for await (const stored of this.store.read(topic, key)) {
      if (!isEvent(stored.event)) {
        throw new StreamBusError(
          'UNKNOWN_EVENT',
          `${root.constructor.name} cannot apply version ${stored.version}, as no class is loaded for ${quote(stored.type)}. Import it, or list the name in "formerly".`,
        );
      }
      root.loadFromHistory([stored.event]);
      version = stored.version;
    }

    const append = async (events: object[]) => {
      const receipts = await this.store.append(topic, key, events.filter(isEvent), { expectedVersion: version });
      if (receipts[0]?.duplicate === false) version = receipts.at(-1)!.version!;
      for (const event of events) if (!isEvent(event)) this.eventBus().publish(event, root);
      return receipts;
    };
    root.publishAll = (given: object[]) => {
      // A copy, since the aggregate empties its list as soon as this returns.
      const events = [...given];
      // Chain the commits: a later one was decided on top of the earlier, so it must fail if that fails.
      const committing = this.commits.get(root)?.then(() => append(events)) ?? append(events);
      this.commits.set(root, committing);
      // `AggregateRepository.commit` passes a failure to its caller, who may retry, so do not track it here.
      if (!this.awaited.delete(root)) this.unawaited.add(events[0] ?? root, committing);
      return committing;
    };
    root.publish = (event: object): unknown => root.publishAll([event]);
    this.loaded.add(root);
    return root;
  }

  /**
   * Stores a loaded aggregate's uncommitted events, all or none. Fails with `VERSION_CONFLICT` if the key has changed
   * since the load: load it again, and repeat the command. Otherwise it fails as `EventStore.append` does.
   */
  async commit(root: StoredRoot): Promise<Receipt[]> {
    if (!this.loaded.has(root))
      throw configError(
        'bad-wiring',
        `This ${root.constructor.name} has no known version. Get it from AggregateRepository.load.`,
      );
    this.awaited.add(root);
    void root.commit();
    return this.commits.get(root)!;
  }
}
