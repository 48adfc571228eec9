import type { ServerResponse } from 'node:http';
import { Inject, type MiddlewareConsumer, Module, type NestModule, RequestMethod, type Type } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';

/**
 * Redirects `path/` to `path` on Fastify, which unlike Express treats them as two routes. A second route would fail the
 * boot of an application that has set `ignoreTrailingSlash`.
 */
export function finalSlashModule(path: string): Type<NestModule> {
  @Module({})
  class FinalSlashModule implements NestModule {
    constructor(@Inject(HttpAdapterHost) private readonly host: HttpAdapterHost) {}

    configure(consumer: MiddlewareConsumer): void {
      if (this.host.httpAdapter.getType() !== 'fastify') return;
      consumer.apply(redirect).forRoutes({ path, method: RequestMethod.GET });
    }
  }
  return FinalSlashModule;
}

function redirect({ originalUrl }: { originalUrl: string }, response: ServerResponse, next: () => void): void {
  const [, segment, query] = /^[^?]*\/([\w.~-]+)\/(\?.*)?$/.exec(originalUrl) ?? [];
  if (segment === undefined) return next();
  // Relative, since a proxy may have taken a prefix off.
  response.writeHead(307, { location: `../${segment}${query ?? ''}` }).end();
}
