import { RedisContext } from '@nestjs/microservices';
import type { HandlerContext } from '../core/consuming/handler-context.js';

/** What `@Ctx()` gives. It is a `RedisContext`, whose channel is the pattern. */
export class StreamBusContext extends RedisContext {
  /** @internal */
  constructor(
    pattern: string,
    private readonly handlerContext: HandlerContext,
  ) {
    super([pattern]);
  }

  /** What a `@Handle` method would get: the key, business ID, attempt, signal, `idempotencyKey` and more. */
  getHandlerContext(): HandlerContext {
    return this.handlerContext;
  }
}
