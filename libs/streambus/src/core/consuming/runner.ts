import { AsyncResource } from 'node:async_hooks';
import { withoutValues } from '../events/hiding.js';
import { assertImpersonalAtRead } from '../events/impersonal.js';
import { isSealed, revealedIn } from '../events/personal-fields.js';
import { backoffMs } from '../time/backoff.js';
import type { Clock } from '../time/clock.js';
import { type ContextOptions, inContext } from '../context.js';
import { hasCode, PermanentError, type StreamBusError } from '../errors.js';
import { currentCause } from '../events/causation.js';
import {
  type DecodedEvent,
  type EntryDecoder,
  type InvalidEntry,
  ledgerFieldOf,
  type UnknownEvent,
  whyUnknown,
} from '../events/decode.js';
import { deriveIdentifier } from '../events/identifier.js';
import { isolated } from '../background/isolation.js';

import { omitted, type PersonalData } from '../personal/personal-data.js';
import { SlotList } from '../collections/slot-list.js';
import type { GroupLabels, Probe } from '../reporting/telemetry.js';
import { FailureLog } from '../background/failure-log.js';
import type { LossDetector } from '../log/loss-detector.js';
import { type Delivery, type Outcome, UNKNOWN_FIELD, withKeys } from './delivery.js';
import type { Flow, Ticket } from './flow/flow.js';
import type { Handler, Invoke } from './group-definition.js';
import type { GroupOptions } from './group-options.js';
import { type HandledEvent, type LedgerGuard, LedgerInDoubt, type TransactionalLedger } from './ledger.js';
import { type Interruption, type Origin, Run } from './run.js';

const SUCCEEDED: Outcome = { outcome: 'succeeded' };
const DUPLICATE: Outcome = { outcome: 'duplicate' };
const SILENT_NACK_DELAY_MS = 250;
const ARCHIVE_RETRY_MS = 1_000;
const KEYS_RETRY_MS = 1_000;
const LEDGER_RETRY_MS = 250;

export interface RunnerParts {
  origin: Origin;
  /** The group's current name, if it differs from the stored `origin.group`. */
  name?: string;
  personal?: PersonalData;
  context?: ContextOptions;
  options: GroupOptions;
  /** By type. */
  handlers: ReadonlyMap<string, Handler>;
  decoder: EntryDecoder;
  /** The types that the group handles on several topics, each with those topics. */
  sharedTypes?: ReadonlyMap<string, readonly string[]>;
  ledger: TransactionalLedger | undefined;
  ledgerGuard?: LedgerGuard;
  lossDetector?: Pick<LossDetector, 'note'>;
  flow?: Flow;
  /** Whether a run that has had to wait may still call its handler. */
  mayProceed?: () => boolean;
  probes: readonly Probe[];
  clock: Clock;
}

/** One event on its way to its handlers. */
interface Call {
  run: Run;
  decoded: DecodedEvent;
  fields: readonly string[];
  ticket: Ticket | undefined;
}

/** Takes a delivery of one stream through its handler, and says what came of it. */
export class Runner {
  readonly labels: GroupLabels;
  /** The runs in progress, which `interrupt` can abort. */
  readonly runs = new SlotList<Pick<Run, 'id' | 'interrupt'>>();
  /** Reports failures of the key store, during which personal data cannot be decrypted. */
  readonly keysTrouble: FailureLog;
  private readonly reportedStuck = new Set<string>();

  constructor(readonly parts: RunnerParts) {
    this.labels = {
      group: parts.name ?? parts.origin.group,
      topic: parts.origin.topic,
      delivery: parts.options.delivery,
    };
    this.keysTrouble = new FailureLog('Opening personal data', parts.origin.logger, parts.clock);
  }

  /** An entry as this group sees it: its business ID is the one that the ledger records. Never throws. */
  read(fields: readonly string[]): DecodedEvent | UnknownEvent | InvalidEntry {
    const decoded = this.parts.decoder.decode(fields);
    const businessIdOf = decoded.kind === 'event' && this.parts.handlers.get(decoded.type)!.businessIdOf;
    if (!businessIdOf) return decoded;
    const { event, type, key, definition } = decoded;
    try {
      const businessId = deriveIdentifier(businessIdOf, event, 'business ID', type);
      assertImpersonalAtRead(definition, fields, 'business ID', businessId, businessIdOf);
      return { ...decoded, businessId };
    } catch (error) {
      return { kind: 'invalid', type, key, error: withoutValues(error, revealedIn(fields)) as StreamBusError };
    }
  }

  /** An entry's type, key and ledger field, for the scripts. Reads the payload only if it has to. Never throws. */
  identify(fields: readonly string[]): { type: string | undefined; key: string | undefined; field: string } {
    const { type, key, meta } = this.parts.decoder.envelope(fields);
    const definition = this.parts.decoder.definitionOf(type);
    const handler = definition && this.parts.handlers.get(definition.type);
    if (handler && !handler.businessIdOf && (key !== undefined || !handler.definition.keyOf)) {
      const { businessId } = meta;
      if (typeof businessId === 'string' && businessId !== '')
        return { type, key, field: ledgerFieldOf({ definition, businessId: businessId.toWellFormed() }) };
      if (businessId === undefined && !handler.definition.businessIdOf) return { type, key, field: '' };
    }
    // A `businessId` function may read personal values, which are decrypted only when the entry runs.
    const needsAll = handler?.businessIdOf && handler.businessIdOf.property === undefined;
    const entry = this.read(needsAll ? fields : omitted(fields));
    const field = entry.kind === 'event' ? ledgerFieldOf(entry) : entry.kind === 'invalid' ? '' : UNKNOWN_FIELD;
    return { type: entry.type, key: entry.key, field };
  }

  /** Starts fetching the encryption keys and rate-limit permits of all these deliveries at once. */
  expect(deliveries: readonly Delivery[]): void {
    this.parts.personal?.expect(deliveries.map(({ fields }) => fields));
    const tenants = this.parts.flow?.tenants.get(this.parts.origin.topic);
    for (const delivery of tenants ? deliveries : []) {
      delivery.ahead = this.readAhead(delivery);
      if (delivery.ahead) tenants!.expect({ tenant: delivery.ahead.tenant, waited: delivery.waited === true });
    }
  }

  /** Undefined if the entry cannot be decoded yet or the tenant function throws. The run then deals with it. */
  private readAhead({ id, fields, attempt }: Delivery): Delivery['ahead'] {
    const decoded = this.read(fields);
    if (decoded.kind !== 'event') return undefined;
    try {
      return {
        decoded,
        tenant: this.tenantOf(new Run(this.parts.origin, id, decoded, attempt, fields), decoded, fields)!,
      };
    } catch {
      return undefined;
    }
  }

  /** Undefined unless the rate limit is per tenant or key. Events without one share the tenant `''`. */
  private tenantOf(run: Run, { event, type, definition }: DecodedEvent, fields: readonly string[]): string | undefined {
    const by = this.parts.options.rateLimit?.by;
    if (typeof by !== 'function') return by === 'key' ? (run.key ?? '') : undefined;
    const source = (given: object) => {
      const tenant = by(given, run);
      return tenant === '' ? undefined : tenant;
    };
    const tenant = deriveIdentifier(source, event, 'tenant', type);
    assertImpersonalAtRead(definition, fields, 'tenant', tenant, source);
    return tenant ?? '';
  }

  /** The deliveries with their personal data, or undefined while the key store fails. Fails with `INVALID_EVENT`. */
  async open(deliveries: readonly Delivery[]): Promise<Delivery[] | undefined> {
    const { personal, decoder } = this.parts;
    try {
      const opened = await personal?.open(
        deliveries.map(({ fields }) => fields),
        decoder,
      );
      this.keysTrouble.succeeded();
      return deliveries.map((delivery, place) => ({ ...delivery, fields: opened?.[place] ?? delivery.fields }));
    } catch (error) {
      if (hasCode(error, 'INVALID_EVENT')) throw error;
      this.keysTrouble.failed(error);
      return undefined;
    }
  }

  /** Never rejects. */
  run(delivery: Delivery): Promise<Outcome> {
    return isSealed(delivery.fields) ? this.runSealed(delivery) : this.runOpen(delivery, delivery);
  }

  private async runSealed(stored: Delivery): Promise<Outcome> {
    try {
      const fields = this.parts.personal?.openNow(stored.fields, this.parts.decoder);
      const [opened] = fields ? [{ ...stored, fields }] : ((await this.open([stored])) ?? []);
      return opened ? await this.runOpen(opened, stored) : { outcome: 'hand-back', delayMs: KEYS_RETRY_MS };
    } catch (error) {
      const { type, key } = this.identify(stored.fields);
      return this.unreadable(stored, { kind: 'invalid', type, key, error: error as StreamBusError });
    }
  }

  private async runOpen(delivery: Delivery, stored: Delivery): Promise<Outcome> {
    const decoded = delivery.ahead?.decoded ?? this.read(delivery.fields);
    if (decoded.kind !== 'event') return this.unreadable(delivery, decoded);
    if (delivery.ledgerField === UNKNOWN_FIELD) {
      // The ledger has not been checked for this entry yet. Hand it back, so that the next fetch checks it.
      stored.ledgerField = ledgerFieldOf(decoded);
      if (delivery.batch) return { outcome: 'wait' };
    }

    const { origin, flow, mayProceed } = this.parts;
    const run = new Run(origin, delivery.id, decoded, delivery.attempt, stored.fields);
    if (delivery !== stored) Run.reveal(run, [delivery.fields]);
    let [outcome, tenant] = [SUCCEEDED, delivery.ahead?.tenant];
    try {
      tenant ??= this.tenantOf(run, decoded, delivery.fields);
    } catch (error) {
      return this.failed(run, delivery, error, undefined);
    }
    const place = this.runs.add(run);
    const turn = tenant === undefined ? undefined : { tenant, waited: delivery.waited === true };
    const ticket = flow?.guards ? await flow.takeTicket(run, mayProceed!, turn) : undefined;
    if (ticket && 'outcome' in ticket) {
      this.runs.remove(place);
      return ticket;
    }
    try {
      const call = { run, decoded, fields: delivery.fields, ticket };
      // Every promise runs the hooks of AsyncLocalStorage, so the usual case makes as few as it can.
      if (this.isWrapped || this.parts.ledger) outcome = await isolated(() => currentCause.run(run, this.handle, call));
      else {
        await isolated(() => currentCause.run(run, this.callHandlers, call));
        assertCompleted(run);
      }
    } catch (error) {
      outcome = await this.failed(run, delivery, error, ticket);
    }
    this.runs.remove(place);
    if (ticket) await ticket.ended(outcome === SUCCEEDED);
    if (delivery.reclaimed)
      run.logger.info({ deliveries: run.attempt, result: outcome.outcome }, 'Ran a reclaimed event');
    return outcome;
  }

  /** Aborts the signals of running handlers: all, or those of these IDs. */
  interrupt(reason: Interruption, ids?: ReadonlySet<string>): void {
    for (const run of this.runs.all) if (!ids || ids.has(run.id)) run.interrupt(reason);
  }

  /** What a ledger outside Redis records of a run. */
  recordOf({ type, businessId, causationId }: Pick<Run, 'type' | 'businessId' | 'causationId'>): HandledEvent {
    const { namespace, group, topic } = this.parts.origin;
    const [oldest, ...aliases] = this.parts.handlers.get(type)!.definition.names;
    return {
      namespace,
      group,
      topic,
      type: oldest!,
      aliases: aliases.length > 0 ? aliases : undefined,
      businessId: businessId ?? causationId,
      topicsOfType: this.parts.sharedTypes?.get(type),
    };
  }

  /** Runs `work` inside the probes and the application's context. */
  probed(run: Run, work: () => Promise<void>): Promise<void> {
    const { context } = this.parts;
    let handle = context ? () => inContext(context, run.meta, work) : work;
    for (const probe of this.parts.probes) {
      const inner = handle;
      if (probe.aroundHandler) handle = () => probe.aroundHandler!(this.labels, run, inner);
    }
    return handle();
  }

  get ledgerTtlMs(): number {
    return this.parts.options.ledger ? this.parts.options.ledger.ttlMs : Infinity;
  }

  get isWrapped(): boolean {
    return this.parts.probes.length > 0 || this.parts.context !== undefined;
  }

  private readonly handle = async (call: Call): Promise<Outcome> => {
    const { ledger, origin } = this.parts;
    const { run } = call;
    const invoke = () =>
      this.probed(run, async () => {
        await this.callHandlers(call);
        assertCompleted(run);
      });
    if (!ledger) return invoke().then(() => SUCCEEDED);
    const result = await ledger.runOnce(
      this.recordOf(run),
      this.ledgerTtlMs,
      async (tx) => {
        run.tx = tx;
        await invoke();
        // The new owner may have handled later events of the key already, so this work must not commit after them.
        if (run.interruption === 'fenced') throw run.signal.reason;
      },
      this.parts.ledgerGuard,
    );
    this.parts.lossDetector?.note(origin.stream, run.id);
    return result === 'duplicate' ? DUPLICATE : SUCCEEDED;
  };

  /** Not async, to save a promise: it may throw synchronously or return a promise. */
  private readonly callHandlers = (call: Call): unknown => {
    const { invokes } = this.parts.handlers.get(call.decoded.type)!;
    call.ticket?.started();
    const isPlain = invokes.length === 1 && this.parts.options.timeoutMs === undefined;
    return isPlain ? invokes[0]!(call.decoded.event, call.run) : this.callInTime(invokes, call);
  };

  /** The timeout covers the handlers alone: neither the wait for a ledger's connection nor its commit. */
  private async callInTime(invokes: readonly Invoke[], { run, decoded, fields }: Call): Promise<void> {
    const { options, clock } = this.parts;
    const { tx } = run;
    const cancelTimeout =
      options.timeoutMs === undefined ? undefined : clock.after(options.timeoutMs, () => this.timeOut(run));
    try {
      if (invokes.length === 1) await invokes[0]!(decoded.event, run);
      else {
        for (const invoke of invokes) {
          const own = this.read(fields) as DecodedEvent;
          const context = run.sibling(own, tx);
          await new AsyncResource('streambus-handler').runInAsyncScope(() =>
            currentCause.run(context, invoke, own.event, context),
          );
        }
      }
    } finally {
      cancelTimeout?.();
    }
  }

  private timeOut(run: Run): void {
    run.logger.warn(
      { timeoutMs: this.parts.options.timeoutMs },
      'Handler timed out; later events of its key wait until it returns or throws',
    );
    run.interrupt('timeout');
  }

  private async failed(run: Run, delivery: Delivery, thrown: unknown, ticket: Ticket | undefined): Promise<Outcome> {
    const { interruption, nacked, attempt: attempts, type, key } = run;
    if (interruption === 'cancelled') return { outcome: 'cancelled' };
    if (interruption === 'shutdown' || interruption === 'fenced') return { outcome: 'hand-back' };
    if (thrown instanceof LedgerInDoubt) return { outcome: 'hand-back', delayMs: LEDGER_RETRY_MS };
    if (nacked?.mode === 'back-off') await this.parts.flow?.backOff(run, nacked.delayMs!);
    if ((nacked?.mode === 'silent' || nacked?.mode === 'back-off') && delivery.batch)
      return { outcome: 'hand-back', delayMs: nacked.delayMs ?? SILENT_NACK_DELAY_MS };

    if (!nacked && delivery.batch && hasCode(thrown, 'ARCHIVE_UNAVAILABLE', 'REDIS_BEHIND')) {
      run.logger.warn({ error: thrown.message }, 'Handler has met an outage of the archive; that costs no attempt');
      return { outcome: 'hand-back', delayMs: ARCHIVE_RETRY_MS };
    }

    const { retry } = this.parts.options;
    const { message: error, stack } = Run.failureOf(run, nacked ?? (interruption ? run.signal.reason : thrown));
    const permanent = nacked ? nacked.mode === 'fatal' : thrown instanceof PermanentError;
    const now = this.parts.clock.now();
    const leftMs = (delivery.failingSince ?? now) + (retry.forMs ?? Infinity) - now;
    const isLast = retry.forMs === undefined ? attempts >= retry.attempts : leftMs <= 0;
    if (!permanent && (await ticket?.failed(error, isLast))) {
      run.logger.warn(
        { error, stack },
        'Handler failed during what the breaker takes for an outage; that costs no attempt',
      );
      return { outcome: 'wait' };
    }
    if (!delivery.batch || permanent || isLast) {
      run.logger.error(
        { error, stack },
        delivery.batch ? 'Handler failed for the last time' : 'Handler failed; at-most-once drops the event',
      );
      Run.giveUp(run, thrown);
      return { outcome: 'dead', attempts, type, key, error, stack };
    }
    const delayMs = nacked?.delayMs ?? Math.ceil(Math.min(backoffMs(retry, attempts), leftMs));
    run.logger.warn({ error, stack, retryInMs: delayMs }, 'Handler failed; the event will be retried');
    return { outcome: 'retry', attempts, error, delayMs };
  }

  private unreadable({ id, attempt, batch }: Delivery, entry: UnknownEvent | InvalidEntry): Outcome {
    const { logger } = this.parts.origin;
    const { type, key } = entry;
    if (entry.kind !== 'invalid' && batch) {
      const { schema } = entry;
      const needs = entry.kind === 'sealed' ? withKeys(entry.type) : entry.type;
      if (!this.reportedStuck.has(`${needs} ${schema}`))
        logger.warn(
          { id, type, schema, reason: `It ${whyUnknown(entry)}` },
          'Events wait for a process that can read them',
        );
      this.reportedStuck.add(`${needs} ${schema}`);
      return { outcome: 'stuck', type: entry.type, needs, schema };
    }
    const error = entry.kind === 'invalid' ? entry.error.message.toWellFormed() : `It ${whyUnknown(entry)}`;
    if (!batch) logger.error({ id, type, attempt, error }, 'Entry cannot be read; at-most-once drops it');
    return { outcome: 'dead', attempts: attempt, type, key, error };
  }
}

/** A handler that returns has still failed if it called `nack` or ran out of time. */
export function assertCompleted(run: Run): void {
  if (run.nacked) throw run.nacked;
  if (run.interruption === 'timeout') throw run.signal.reason;
}
