import { AsyncResource } from 'node:async_hooks';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { defer, lastValueFrom, mergeAll, Observable } from 'rxjs';

/**
 * Runs `call` inside the interceptors. Settles only once every call has, even if an interceptor has unsubscribed, as
 * `timeout()` does: the key's next event must not start while the handler still runs.
 */
export async function intercept(
  interceptors: readonly NestInterceptor[],
  execution: ExecutionContext,
  call: () => Promise<unknown>,
): Promise<void> {
  const calls: Promise<void>[] = [];
  let unheard: { error: unknown } | undefined;

  const handler = new Observable<unknown>((subscriber) => {
    const succeed = (value: unknown) => {
      subscriber.next(value);
      subscriber.complete();
    };
    const fail = (error: unknown) => {
      if (subscriber.closed) unheard = { error };
      else subscriber.error(error);
    };
    calls.push(call().then(succeed, fail));
  });

  function level(index: number): Observable<unknown> {
    const interceptor = interceptors[index];
    if (!interceptor) return handler;
    const next: CallHandler = {
      handle() {
        // An interceptor may call this inside an AsyncLocalStorage store, and subscribe outside it.
        const scope = new AsyncResource('streambus-interceptor');
        return new Observable((subscriber) => scope.runInAsyncScope(() => level(index + 1).subscribe(subscriber)));
      },
    };
    return defer(async () => interceptor.intercept(execution, next)).pipe(mergeAll());
  }

  try {
    await lastValueFrom(level(0), { defaultValue: undefined });
  } finally {
    await Promise.all(calls);
  }
  if (unheard) throw unheard.error;
}
