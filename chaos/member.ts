import { type Child, startChild } from '../test/support/child.js';
import type { Proxy } from '../test/support/proxy.js';

/** A place for one process after another, with its own links to the Redis servers. */
export class Member<Message> {
  child!: Child<Message>;

  constructor(
    readonly name: string,
    private readonly program: string,
    readonly links: Proxy[],
    private readonly setting: (last: Message | undefined) => object,
  ) {}

  private earlier: Message | undefined;

  /** The latest message of any of its processes. */
  get last(): Message | undefined {
    return this.child?.messages.at(-1) ?? this.earlier;
  }

  start(): void {
    this.earlier = this.last;
    this.child = startChild(new URL(`app/${this.program}.ts`, import.meta.url), {
      args: [JSON.stringify(this.setting(this.earlier))],
    });
  }

  /** How its present process is doing, for whoever looks into a stall. */
  describe(): string {
    const { pid, exit, messages, stderr } = this.child;
    const state = exit ? `has ended with ${exit.code ?? exit.signal}` : 'is running';
    return `${this.name} (process ${pid}) ${state}, and has ${messages.length > 0 ? '' : 'never '}reported. ${stderr}`;
  }

  /** Waits for a message. Fails if the process ends, or stalls for long. */
  async reports(what: string, matches: (message: Message) => boolean): Promise<Message> {
    this.child.messages.splice(0, this.child.messages.length - 1);
    return this.child.waitFor(`${this.name} ${what}`, matches, { timeoutMs: 90_000 });
  }
}
