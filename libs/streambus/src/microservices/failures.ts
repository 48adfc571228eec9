import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';

/** By the context of a run that is under way: what has been thrown in it. */
const thrownIn = new WeakMap<object, unknown[]>();
let listening = false;

/**
 * Starts all `handlers`, waits for every one, and fails with the first error that was thrown for `context`: by a scoped
 * provider, guard, pipe, interceptor or handler. Nest gives a transport only what the exception filters make of an error,
 * which may look like a success. It has no hook before them, so this listens at the method that calls the filters. Other
 * transports' contexts are left alone.
 */
export async function failingWithin(context: object, handlers: (() => Promise<unknown>)[]): Promise<void> {
  listen();
  const thrown: unknown[] = [];
  thrownIn.set(context, thrown);
  await Promise.all(handlers.map((handle) => handle().catch((error: unknown) => thrown.push(error))));
  if (thrown.length > 0) throw thrown[0];
}

function listen(): void {
  if (listening) return;
  listening = true;
  // oxlint-disable-next-line typescript/unbound-method
  const { handle } = RpcExceptionsHandler.prototype;
  RpcExceptionsHandler.prototype.handle = function (this: RpcExceptionsHandler, ...args) {
    const [error, host] = args;
    // The context's position depends on how far Nest got before the error.
    for (const argument of host.getArgs<object[]>()) thrownIn.get(argument)?.push(error);
    return handle.apply(this, args);
  };
}
