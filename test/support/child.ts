import { type ChildProcess, fork, type Serializable } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { compiledPath } from '../../scripts/lib/compiled-path.mjs';
import { signalWhenOrphaned } from '../../scripts/lib/orphans.mjs';
import { onCleanup } from './cleanup.js';
import { assertSlowTier } from './tier.js';
import { until } from './until.js';

export { projectRoot } from '../../scripts/lib/project.mjs';

export interface ChildOptions {
  args?: string[];
  /** Added to this process's environment; `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** Written to stdin, which is then closed. Without it stdin stays open. */
  input?: string;
  /** Flags for Node itself, such as `--expose-gc`. */
  execArgv?: string[];
  /** Gives the program the released library in place of today's. */
  release?: boolean;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A real Node process, with everything that it has said so far. */
export class Child<Message = any> {
  /** What it sent with `process.send`, and each line of its stdout that is a JSON object. */
  readonly messages: Message[] = [];
  stdout = '';
  stderr = '';
  /** Set once the process has ended and all its output is in. */
  exit: Exit | undefined;
  readonly exited: Promise<Exit>;

  constructor(readonly process: ChildProcess) {
    process.stdout!.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    process.stderr!.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    createInterface({ input: process.stdout! }).on('line', (line) => this.collect(line));
    process.on('message', (message) => this.messages.push(message as Message));
    process.on('error', (error) => (this.stderr += `${error.message}\n`));
    // A program may exit without reading its input.
    process.stdin!.on('error', () => {});
    this.exited = new Promise((resolve) =>
      process.once('close', (code, signal) => resolve((this.exit = { code, signal }))),
    );
  }

  get pid(): number {
    return this.process.pid!;
  }

  signal(name: NodeJS.Signals): void {
    this.process.kill(name);
  }

  send(message: Serializable): void {
    this.process.send(message);
  }

  /** The first matching message, past or future. Fails with the child's stderr if it exits or time runs out first. */
  async waitFor(what: string, matches: (message: Message) => unknown, options?: { timeoutMs?: number }) {
    try {
      await until(what, () => this.messages.some(matches) || this.exit, options);
    } catch (error) {
      throw new Error(`${(error as Error).message}. Its stderr:\n${this.stderr}`, { cause: error });
    }
    const message = this.messages.find(matches);
    if (message !== undefined) return message;
    throw new Error(`The child exited (${JSON.stringify(this.exit)}) before ${what}. Its stderr:\n${this.stderr}`);
  }

  /** Sends SIGKILL and waits for the end. Safe once the process has exited. */
  kill(): Promise<Exit> {
    this.signal('SIGKILL');
    return this.exited;
  }

  private collect(line: string): void {
    if (!line.startsWith('{')) return;
    try {
      this.messages.push(JSON.parse(line));
    } catch {
      // Not JSON after all; it is still in stdout.
    }
  }
}

/**
 * Runs a TypeScript file, given by URL or by its path from the checkout, as a Node process.
 * It is killed after the test (or file) that started it, and whenever this process ends.
 */
export function startChild<Message = any>(file: string | URL, options: ChildOptions = {}): Child<Message> {
  const source = typeof file === 'string' ? file : fileURLToPath(file.href);
  assertSlowTier('a child process');
  const program = compiledPath(source, { release: options.release ?? Boolean(process.env.TEST_RELEASE) });
  if (!existsSync(program)) throw new Error(`${source} was not compiled. Is it a path from the top of the checkout?`);

  const forked = fork(program, options.args ?? [], {
    cwd: options.cwd,
    env: { ...process.env, ...options.env },
    execArgv: options.execArgv ?? [],
    stdio: ['pipe', 'pipe', 'pipe', 'ipc'],
  });
  signalWhenOrphaned(forked, 'SIGKILL');
  const child = new Child<Message>(forked);
  if (options.input !== undefined) forked.stdin!.end(options.input);
  onCleanup(() => child.kill());
  return child;
}

/** Runs a TypeScript file to its end. */
export async function runChild<Message = any>(file: string | URL, options: ChildOptions = {}) {
  const child = startChild<Message>(file, { input: '', ...options });
  const exit = await child.exited;
  return { ...exit, stdout: child.stdout, stderr: child.stderr, messages: child.messages };
}
