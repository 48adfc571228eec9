import type { CommandBus, ICommand } from '@nestjs/cqrs';
import { concatMap, filter, isObservable, lastValueFrom, type Observable, of, Subject, type Subscription } from 'rxjs';
import { configError } from '../core/errors.js';
import type { Discovered, Discovery } from '../nest/discovery/discovery.js';
import type { UnawaitedWork } from './unawaited-work.js';

// @nestjs/cqrs does not export its metadata keys.
const SAGA_METADATA = '__saga__';

/** One `@Saga` property. Given events, it gives commands. */
export interface SagaDefinition {
  name: string;
  run(events: Observable<object>): Observable<ICommand>;
}

export function sagaNames({ target }: Discovered): string[] {
  return (Reflect.getMetadata(SAGA_METADATA, target) ?? []) as string[];
}

/** Fails with `INVALID_CONFIG`. So does a definition's `run`, if the saga returns no Observable. */
export function findSagas(discovery: Discovery): SagaDefinition[] {
  return discovery.all().flatMap((found) =>
    sagaNames(found).map((name): SagaDefinition => {
      const miswired = (fault: string) => configError('bad-wiring', `@Saga on ${found.target.name}.${name} ${fault}.`);
      if (!found.wrapper.isDependencyTreeStatic()) throw miswired('is request-scoped. Make its class a singleton');
      const instance = found.wrapper.instance as Record<string, SagaDefinition['run'] | undefined>;
      const run: SagaDefinition['run'] = (events) => {
        const commands = instance[name]?.(events);
        if (!isObservable(commands)) throw miswired('gives no Observable. Return one of commands');
        return commands.pipe(filter(Boolean));
      };
      return { name, run };
    }),
  );
}

/** Runs one saga in place of `EventBus`, which would neither wait for its commands nor let their failures through. */
export class SagaRunner {
  private events = new Subject<object>();
  private subscription: Subscription | undefined;
  private broken = false;

  constructor(
    private readonly saga: SagaDefinition,
    private readonly commandBus: CommandBus,
    private readonly unawaited: UnawaitedWork,
  ) {}

  start(): void {
    this.stop();
    this.events = new Subject();
    this.subscription = this.saga.run(this.events).subscribe({
      next: (command) => this.unawaited.add(command, this.execute(command)),
      error: (error: unknown) => {
        this.broken = true;
        this.unawaited.add(this.saga.name, Promise.reject(error));
      },
    });
  }

  stop(): void {
    this.broken = false;
    this.subscription?.unsubscribe();
  }

  /** Passes an event to the shared subscription. After an error it resubscribes, so that a retry reaches the saga. */
  feed(event: object): void {
    if (this.broken) this.start();
    this.events.next(event);
  }

  /** Passes an event to a subscription of its own, and waits for that to end. Its commands run in order. */
  async runAlone(event: object): Promise<void> {
    let running: Promise<unknown> | undefined;
    const results = this.saga.run(of(event)).pipe(concatMap((command) => (running = this.execute(command))));
    await lastValueFrom(results, { defaultValue: undefined }).finally(() => running);
  }

  // Async, because `execute` throws at once for a command without a handler.
  private async execute(command: ICommand): Promise<unknown> {
    return this.commandBus.execute(command);
  }
}
