import { Inject, Injectable } from '@nestjs/common';
import { configError, quote } from '../../core/errors.js';
import { assertKnownOptions } from '../../core/options.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';
import type { ReplayResult } from '../../core/projecting/checkpoint.js';
import type {
  JobOptions,
  RebuildOptions,
  RebuildResult,
  RepairOptions,
  RepairResult,
  ReplayOptions,
} from '../../core/projecting/jobs/job.js';
import type { Projector } from '../../core/projecting/projector.js';
import { View, type ViewTarget } from '../../core/projecting/views/view.js';
import { ProjectionAdmin } from '../../ops/projections/projection-admin.js';
import { viewStreams } from '../../redis/projecting/view-streams.js';
import { Runtime } from '../runtime.js';
import { Projectors } from './projectors.js';

/**
 * Reads and repairs projections. A job (such as a replay) runs in the process that runs the projection, or, if there is
 * none, in this process, provided that it has the class. Every method fails with `NOT_FOUND` for an unknown projection.
 * A job fails with `APPLY_FAILED` if an `@Apply` keeps throwing, or with `CANCELLED`.
 */
@Injectable()
export class Projections {
  private readonly admin: ProjectionAdmin;
  private readonly views = new Map<string, View>();

  /** @internal */
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Projectors) private readonly projectors: Projectors,
  ) {
    this.admin = new ProjectionAdmin(runtime.env, (name) => projectors.all().get(name));
  }

  /**
   * A view of a projection's documents. It reads this process's version, or, if this process lacks the class, the
   * newest version stored in Redis. To read another service's projection, pass that `service`; otherwise reads fail
   * with `INVALID_CONFIG`.
   */
  view<Document = unknown>(name: string, options: { service?: string } = {}): View<Document> {
    assertKnownOptions(options, ['service'], 'view');
    const { service = this.runtime.settings.service } = options;
    // The class is looked for at the first read, so that a constructor may call this.
    const view =
      this.views.get(`${name} ${service}`) ??
      new View(name, () => this.targetOf(name, service), this.runtime.env.clock);
    return view as View<Document>;
  }

  /**
   * Applies the events in a range that the projection has not applied, beside live traffic. Fails with `INVALID_RANGE` if
   * that would break their order and the projection is not `commutative`, and with `HISTORY_TRIMMED`.
   */
  replay(name: string, options: ReplayOptions = {}): Promise<ReplayResult> {
    return this.admin.replay(name, options);
  }

  /**
   * Builds a new copy (generation) of the projection from the whole history, then switches readers to it atomically.
   * Fails with `HISTORY_TRIMMED`, and with `INVALID_CONFIG` if the class writes its own tables without `setup` and
   * `drop`. A failure changes nothing.
   */
  rebuild(name: string, options: RebuildOptions = {}): Promise<RebuildResult> {
    return this.admin.rebuild(name, options);
  }

  /**
   * Brings the generation from before the last rebuild up to date, and switches readers back to it. Fails with
   * `NOT_FOUND` if that generation is gone.
   */
  rollback(name: string, options: JobOptions = {}): Promise<RebuildResult> {
    return this.admin.rollback(name, options);
  }

  /**
   * Applies one key's events again with the current code, and replaces the key's documents in one commit, while live
   * events continue. Fails with `INVALID_CONFIG` unless the projection is `perKey` and has no tables of its own, and
   * with `HISTORY_TRIMMED`.
   */
  repair(name: string, key: string | number, options: RepairOptions = {}): Promise<RepairResult> {
    return this.admin.repair(name, key, options);
  }

  /**
   * Skips the event that the projection is stalled on, which leaves a gap. Fails with `NOT_FOUND` if `event` is not the
   * projection's next event.
   */
  skip(name: string, event: string): Promise<void> {
    return this.admin.skip(name, event);
  }

  private async targetOf(name: string, service: string | undefined): Promise<ViewTarget> {
    const { env, settings } = this.runtime;
    const projector = this.projectors.all().get(name);
    const target = projector ? this.ownTarget(projector) : await this.admin.viewTarget(name);
    // The boot has already checked the owner of each projection that this process runs.
    const isChecked = service === undefined || (projector?.consumes && service === settings.service);
    const owner = isChecked ? undefined : await new CatalogStore(env).ownerOf(`projection:${name}`);
    if (owner !== undefined && owner !== service) {
      throw configError(
        'contradicts-record',
        `Projection "${name}" belongs to service "${owner}", not to ${quote(service!)}. If that is the one to read, use view('${name}', { service: '${owner}' }).`,
      );
    }
    // Cache only names that exist, since a name may come from a request.
    const key = `${name} ${service}`;
    if ((isChecked || owner) && !this.views.has(key))
      this.views.set(key, new View(name, async () => target, env.clock));
    return target;
  }

  private ownTarget(projector: Projector): ViewTarget {
    projector.assertUsable();
    const { store, definition, outlines } = projector.env;
    const { env } = this.runtime;
    return {
      store,
      version: definition.version,
      indexes: definition.indexes,
      wasLost: outlines && (() => outlines.exist()),
      reading: (read) => projector.reading(read),
      ...viewStreams(env, [...definition.events.keys()]),
    };
  }
}
