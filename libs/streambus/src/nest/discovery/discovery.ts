import { Inject, Injectable, type Type } from '@nestjs/common';
import { ContextIdFactory, DiscoveryService, ModuleRef } from '@nestjs/core';
import { configError } from '../../core/errors.js';
import type { Class } from '../../core/marks.js';
import type { Resolve, Token } from '../../core/store-source.js';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];
type Methods = Record<string | symbol, (...args: unknown[]) => unknown>;

/** One of the application's providers or controllers. */
export class Discovered {
  constructor(
    readonly target: Class,
    readonly wrapper: Wrapper,
  ) {}

  /** It, or something that it depends on, is request-scoped or transient, so each use needs an instance of its own. */
  get scoped(): boolean {
    return !this.wrapper.isDependencyTreeStatic() || this.wrapper.isTransient;
  }

  /** Resolves the provider, and the classes that its decorators name, so that they share `request` as their `REQUEST`. */
  scope(request: unknown) {
    const { host, token } = this.wrapper;
    const moduleRef = host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
    const contextId = ContextIdFactory.create();
    moduleRef.registerRequestByContextId(request, contextId);
    return {
      instance: () => moduleRef.resolve<object>(token, contextId),
      // Nest does not look for the enhancers of a value or factory provider.
      enhancer: <T>(type: Type<T>) =>
        host!.injectables.has(type) ? moduleRef.resolve<T>(type, contextId) : moduleRef.create<T>(type, contextId),
    };
  }

  /** Calls a method with an event and its context, which is also the `REQUEST` of a scoped provider. */
  invoker(method: string | symbol): (event: object, context?: unknown) => unknown {
    if (this.scoped)
      return async (event, context) => ((await this.scope(context).instance()) as Methods)[method]!(event, context);
    const instance = this.wrapper.instance as Methods;
    return (event, context) => instance[method]!(event, context);
  }
}

/** Finds the application's classes. Use it from `onModuleInit` on, when all of them exist. */
@Injectable()
export class Discovery {
  private found: Discovered[] | undefined;

  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {}

  /** Each class that the application booted with, once, however many modules provide it. */
  all(): Discovered[] {
    return (this.found ??= this.scan());
  }

  /** Like `all`, with the modules that have been loaded since. */
  scan(): Discovered[] {
    const byClass = new Map<Class, Discovered>();
    for (const wrapper of [...this.discovery.getProviders(), ...this.discovery.getControllers()]) {
      const target = classOf(wrapper);
      if (target && !wrapper.isAlias && !byClass.has(target)) byClass.set(target, new Discovered(target, wrapper));
    }
    return [...byClass.values()];
  }

  readonly resolve: Resolve = <T>(token: Token): T => {
    try {
      return this.moduleRef.get<T>(token, { strict: false });
    } catch (cause) {
      const name = typeof token === 'function' ? token.name : String(token);
      throw configError(
        'bad-wiring',
        `A store was given the token ${name}, but no singleton provider has it. Provide it in a module.`,
        { cause },
      );
    }
  };
}

// The metatype of a factory provider is its factory, and a value provider has none.
function classOf({ metatype, inject, instance }: Wrapper): Class | undefined {
  if (metatype && !inject) return metatype as Class;
  if (typeof instance !== 'object' || instance === null) return undefined;
  const target: unknown = Reflect.getPrototypeOf(instance as object)?.constructor;
  return typeof target === 'function' ? (target as Class) : undefined;
}
