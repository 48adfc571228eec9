import { RpcProxy } from '@nestjs/microservices/context/rpc-proxy.js';

/** By the context of a run that is under way: what has been thrown in it. */
const thrownIn = new WeakMap<object, unknown[]>();
let listening = false;

/**
 * Runs `handle`, and fails with the first error that a guard, pipe, interceptor or handler threw for `context`. Nest gives
 * a transport only what the exception filters make of that, which may look like a success. It has no hook before them,
 * so this listens at the one method through which all errors pass. Other transports' contexts are left alone.
 */
export async function failingWithin(context: object, handle: () => Promise<unknown>): Promise<void> {
  listen();
  const thrown: unknown[] = [];
  thrownIn.set(context, thrown);
  await handle().catch((error: unknown) => thrown.push(error));
  if (thrown.length > 0) throw thrown[0];
}

function listen(): void {
  if (listening) return;
  listening = true;
  // oxlint-disable-next-line typescript/unbound-method
  const { handleError } = RpcProxy.prototype;
  RpcProxy.prototype.handleError = function (this: RpcProxy, ...args) {
    const [, handlerArgs, error] = args;
    thrownIn.get(handlerArgs[1] as object)?.push(error);
    return handleError.apply(this, args);
  };
}
