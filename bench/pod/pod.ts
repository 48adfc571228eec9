import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { compiledPath } from '../../scripts/lib/compiled-path.mjs';
import type { ContenderName } from '../contenders/contender.js';
import type { Commands } from './commands.js';

/** A contender in a process of its own, which takes one command at a time. */
export class Pod {
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown[]>;
  readonly started: Promise<unknown>;

  constructor(readonly contender: ContenderName) {
    const stdio = ['ignore', process.stderr, process.stderr, 'ipc'] as const;
    this.child = fork(compiledPath('bench/pod/main.ts', { release: contender === 'release' }), [contender], {
      serialization: 'advanced',
      stdio: [...stdio],
    });
    this.exited = once(this.child, 'exit');
    this.started = this.reply();
  }

  get alive(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  call<Name extends keyof Commands>(command: Name, ...args: Parameters<Commands[Name]>) {
    this.send(command, ...args);
    return this.reply() as Promise<Awaited<ReturnType<Commands[Name]>>>;
  }

  /** For a command that the process will not survive. */
  send<Name extends keyof Commands>(command: Name, ...args: Parameters<Commands[Name]>): void {
    // A process that has gone is reported by `reply`.
    this.child.send({ command, args }, () => {});
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.exited;
  }

  private async reply(): Promise<unknown> {
    const ended = this.exited.then(([code, signal]) => {
      throw new Error(`The ${this.contender} process ended with ${String(signal ?? code)}.`);
    });
    const [{ value }] = (await Promise.race([once(this.child, 'message'), ended])) as [{ value: unknown }];
    return value;
  }
}
