import { userInfo } from 'node:os';
import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import { StreamBusError } from '../core/errors.js';
import { name } from '../core/options.js';
import { plainText } from '../core/reporting/plain-text.js';
import type { Settings } from '../nest/module-options.js';
import { BusAdmin } from '../ops/bus-admin.js';
import { type Cell, table } from './format.js';
import { redisOf, type ServerOptions } from './server.js';
import { openStores, type StoreFlags } from './stores.js';
import { Terminal } from './terminal.js';
import { UsageError } from './usage.js';

interface GlobalOptions extends ServerOptions, StoreFlags {
  namespace?: string;
  json?: true;
  yes?: true;
  reason?: string;
}

/** One run of the CLI: its global options, what it has opened, and how it ends. */
export class Session {
  readonly terminal = new Terminal();
  exitCode = 0;
  private opened: BusAdmin | undefined;
  private stores: Awaited<ReturnType<typeof openStores>> | undefined;
  private closeApp: (() => Promise<void>) | undefined;

  constructor(private readonly program: Command) {
    program.hook('preAction', async (_, command) => {
      this.stores = await openStores(this.options, { createKeyTables: command.parent?.name() === 'keys' });
    });
  }

  get options(): GlobalOptions {
    return this.program.opts();
  }

  get admin(): BusAdmin {
    const namespace = this.namespace();
    if (!namespace) throw new UsageError('Name the namespace with --namespace or STREAMBUS_NAMESPACE.');
    this.opened ??= BusAdmin.connect({ redis: redisOf(this.options), namespace, ...this.stores?.options });
    return this.signed(this.opened);
  }

  /** With a file, boots that application, running only the projections named, and gives its own `BusAdmin`. */
  async adminOf(appFile: string | undefined, projections: string[]): Promise<BusAdmin> {
    if (appFile === undefined) return this.admin;
    const settings = this.appSettings(projections);
    const { bootApp } = await import('./app.js');
    const app = await bootApp(appFile, settings);
    this.closeApp = () => app.close();
    return this.signed(app.get(BusAdmin));
  }

  /** What the flags override of an application that is about to be loaded. */
  appSettings(projections: string[]): Partial<Settings> {
    const namespace = this.namespace();
    // Override the connection only for an explicit flag: the application may use REDIS_URL in its own way.
    const { sentinel } = this.options;
    const redis = sentinel || this.program.getOptionValueSource('redis') === 'cli' ? redisOf(this.options) : undefined;
    if (namespace) process.env.STREAMBUS_NAMESPACE = namespace;
    if (redis && !sentinel) process.env.REDIS_URL = this.options.redis;
    this.terminal.reserveStdout();
    return { consume: projections, ...(namespace && { namespace }), ...(redis && { redis }), ...this.stores?.options };
  }

  /** Prints the command's result: `value` with --json, and otherwise `text`, which must be safe for a terminal. */
  print(value: unknown, text: () => string): Promise<void> {
    return this.options.json ? this.terminal.json(value) : this.terminal.write(`${text()}\n`);
  }

  /** Like `print`, for a sentence. */
  report(value: unknown, sentence: string): Promise<void> {
    return this.print(value, () => plainText(sentence));
  }

  /** Like `print`, for a table. Without rows it prints the sentence `ifEmpty`. */
  list<Row>(rows: readonly Row[], ifEmpty: string, columns: Record<string, (row: Row) => Cell>): Promise<void> {
    return rows.length === 0 ? this.report(rows, ifEmpty) : this.print(rows, () => table(rows, columns));
  }

  /** Returns once the operator has agreed to what `consequence` describes. */
  async confirm(consequence: string): Promise<void> {
    if (this.options.yes) return;
    if (!process.stdin.isTTY)
      throw new UsageError(`${consequence} There is no terminal to ask on: pass --yes to agree.`);
    const prompt = createInterface({ input: process.stdin, output: process.stderr });
    const answer = await new Promise<string>((resolve) => {
      // Ctrl-C and Ctrl-D mean no.
      prompt.once('close', () => resolve(''));
      prompt.question(`${plainText(consequence)} Go on? [y/N] `).then(resolve, () => resolve(''));
    });
    prompt.close();
    if (!/^y(es)?$/i.test(answer.trim())) throw new StreamBusError('CANCELLED', 'Nothing was changed.');
  }

  /** A signal that aborts on Ctrl-C or SIGTERM, instead of the process ending. A second interrupt exits at once. */
  interruption(): AbortSignal {
    const controller = new AbortController();
    const interrupt = () => (controller.signal.aborted ? process.exit(1) : controller.abort());
    process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
    return controller.signal;
  }

  async close(): Promise<void> {
    this.opened?.close();
    await this.closeApp?.();
    await this.stores?.close();
  }

  private signed(admin: BusAdmin): BusAdmin {
    return admin.through('cli').as({ user: systemUser(), reason: this.options.reason });
  }

  private namespace(): string | undefined {
    const { namespace } = this.options;
    const fault = namespace ? name.safeParse(namespace).error?.issues[0] : undefined;
    if (fault) throw new UsageError(`Bad namespace: ${fault.message}.`);
    return namespace;
  }
}

function systemUser(): string {
  try {
    return process.env.SUDO_USER ?? userInfo().username;
  } catch {
    // A container may run under a user ID that has no name.
    return `uid ${process.getuid?.()}`;
  }
}
