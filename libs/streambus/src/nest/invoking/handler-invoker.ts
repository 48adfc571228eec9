import { types } from 'node:util';
import type { CanActivate, NestInterceptor, PipeTransform, Type } from '@nestjs/common';
import { GUARDS_METADATA, INTERCEPTORS_METADATA, PIPES_METADATA } from '@nestjs/common/constants.js';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Invoke } from '../../core/consuming/group-definition.js';
import { PermanentError } from '../../core/errors.js';
import type { Discovered } from '../discovery/discovery.js';
import { intercept } from './intercept.js';

type Method = (event: unknown, context: unknown) => unknown;
type Declared<Enhancer> = (Enhancer | Type<Enhancer>)[];

/**
 * Calls a handler inside the guards, interceptors and pipes that it or its class declares. Nest's own context creator
 * would add the global ones, which are written for HTTP, and filters, which would have a failed event acknowledged.
 */
export function handlerInvoker(found: Discovered, method: string | symbol): Invoke {
  const { target } = found;
  const handler = Reflect.get(target.prototype as object, method) as Method | undefined;
  const guards = declared<CanActivate>(found, handler, GUARDS_METADATA);
  const interceptors = declared<NestInterceptor>(found, handler, INTERCEPTORS_METADATA);
  const pipes = declared<PipeTransform>(found, handler, PIPES_METADATA);
  if (guards.length + interceptors.length + pipes.length === 0) {
    const invoke = found.invoker(method);
    return (event, context) => finalValue(invoke(event, context));
  }

  async function resolve(request: unknown) {
    const scope = found.scope(request);
    const instances = <Enhancer>(list: Declared<Enhancer>) =>
      Promise.all(list.map(async (one) => (typeof one === 'function' ? scope.enhancer(one as Type<Enhancer>) : one)));
    return {
      instance: (await scope.instance()) as Record<string | symbol, Method>,
      guards: await instances(guards),
      interceptors: await instances(interceptors),
      pipes: await instances(pipes),
    };
  }

  let shared: Awaited<ReturnType<typeof resolve>> | undefined;
  return async (event, context) => {
    const enhanced = found.scoped ? await resolve(context) : (shared ??= await resolve(undefined));
    const execution = new ExecutionContextHost([event, context], target as Type, handler);
    execution.setType('streambus');
    for (const guard of enhanced.guards) {
      if (await finalValue(guard.canActivate(execution))) continue;
      throw new PermanentError(`${guard.constructor.name} refused the event for ${target.name}.${String(method)}`);
    }
    await intercept(enhanced.interceptors, execution, async () => {
      let value: unknown = event;
      const metadata = {
        type: 'body',
        metatype: (Reflect.getPrototypeOf(event) as object).constructor as Type,
      } as const;
      for (const pipe of enhanced.pipes) value = await pipe.transform(value, metadata);
      return finalValue(enhanced.instance[method]!(value, context));
    });
  };
}

function declared<Enhancer>({ target }: Discovered, handler: object | undefined, key: string): Declared<Enhancer> {
  const of = (owner?: object) => ((owner && Reflect.getMetadata(key, owner)) ?? []) as Declared<Enhancer>;
  return [...of(target), ...of(handler)];
}

/** An Observable does nothing until it is subscribed to, so returning one must not count as done. */
function finalValue(result: unknown): unknown {
  if (types.isPromise(result)) return result.then(finalValue);
  return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
}
