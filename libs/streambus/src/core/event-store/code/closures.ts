import type { Debugger, Runtime, Session } from 'node:inspector';
import { runInThisContext } from 'node:vm';

type Scope = Record<string, unknown>;

/** What the language hides of a function. */
export interface Closure {
  /** The variables that it can see, innermost first, without the globals. */
  scopes: Scope[];
  /** The hash of its file, if that is Node's own or a package's. */
  dependency: string | undefined;
  /** Of a bound function: its target, `this` and arguments. */
  bound: unknown[];
}

const MAILBOX = Symbol.for('streambus closures');

/** Looks into functions through a session of V8's inspector, which stays inside this process and answers at once. */
export class Closures {
  private readonly session: Session;

  private readonly mailbox: { value?: unknown } = {};
  /** The inspector evaluates in the main context, which under a test runner is not ours. */
  private readonly main = runInThisContext('globalThis') as Record<symbol, unknown>;

  /** By script ID. */
  private readonly dependencies: Map<string, string> | undefined;

  /** Throws where the runtime has no inspector, or forbids it. To tell dependencies takes a large application a second. */
  constructor({ tellDependencies }: { tellDependencies: boolean }) {
    this.session = new (process.getBuiltinModule('node:inspector').Session)();
    this.session.connect();
    if (tellDependencies) this.dependencies = this.listDependencies();
    this.main[MAILBOX] = this.mailbox;
  }

  of(target: object): Closure {
    this.mailbox.value = target;
    const { result } = this.post<Runtime.EvaluateReturnType>('Runtime.evaluate', {
      expression: `globalThis[Symbol.for('${MAILBOX.description}')].value`,
    });
    const { internalProperties = [] } = this.post<Runtime.GetPropertiesReturnType>('Runtime.getProperties', {
      objectId: result.objectId,
      ownProperties: true,
    });
    const internal = (name: string) => internalProperties.find((property) => property.name === `[[${name}]]`)?.value;
    const scopes = (this.valueOf(internal('Scopes')) ?? []) as { description: string; object: Scope }[];
    const location = internal('FunctionLocation')?.value as Debugger.Location | undefined;
    return {
      scopes: Array.from(scopes).flatMap(({ description, object }) => (description === 'Global' ? [] : [object])),
      dependency: location && this.dependencies?.get(location.scriptId),
      bound: internal('TargetFunction')
        ? ['TargetFunction', 'BoundThis', 'BoundArgs'].map((name) => this.valueOf(internal(name)))
        : [],
    };
  }

  close(): void {
    Reflect.deleteProperty(this.main, MAILBOX);
    this.session.disconnect();
  }

  private listDependencies(): Map<string, string> {
    const found = new Map<string, string>();
    this.session.on('Debugger.scriptParsed', ({ params: { scriptId, url, hash } }) => {
      if (url.startsWith('node:')) found.set(scriptId, url);
      else if (/[/\\]node_modules[/\\]/.test(url)) found.set(scriptId, hash);
    });
    this.post('Debugger.enable');
    this.post('Debugger.disable');
    return found;
  }

  private valueOf(remote: Runtime.RemoteObject | undefined): unknown {
    if (remote?.objectId === undefined) return remote?.value ?? remote?.unserializableValue;
    const { result } = this.post<Runtime.EvaluateReturnType>('Runtime.evaluate', {
      expression: `globalThis[Symbol.for('${MAILBOX.description}')]`,
    });
    this.post('Runtime.callFunctionOn', {
      objectId: result.objectId,
      functionDeclaration: 'function (value) { this.value = value; }',
      arguments: [{ objectId: remote.objectId }],
    });
    return this.mailbox.value;
  }

  private post<Reply>(method: string, params: object = {}): Reply {
    let answer: { error: Error | null; reply: unknown } | undefined;
    this.session.post(method, params, (error, reply) => (answer = { error, reply }));
    if (answer?.error !== null) throw answer?.error ?? new Error('the inspector does not answer');
    return answer.reply as Reply;
  }
}
