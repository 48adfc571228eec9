import { plainLines, plainText } from '../core/reporting/plain-text.js';

/** All output of the CLI. Results go to stdout, and everything else to stderr. */
export class Terminal {
  private readonly writeOut = process.stdout.write.bind(process.stdout);

  constructor() {
    // EPIPE is a normal end, as in `streambus tail orders | head`.
    process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));
  }

  /** Sends what an application prints to stderr from now on, so that stdout holds the result alone. */
  reserveStdout(): void {
    process.stdout.write = process.stderr.write.bind(process.stderr);
  }

  /** Writes text that is already safe, and resolves once the reader has taken it. */
  write(text: string): Promise<void> {
    return new Promise((resolve) => this.writeOut(text, () => resolve()));
  }

  json(value: unknown): Promise<void> {
    return this.write(`${plainLines(JSON.stringify(value, null, 2))}\n`);
  }

  note(text: string): void {
    process.stderr.write(`${plainText(withoutPasswords(text))}\n`);
  }

  async flush(): Promise<void> {
    await Promise.all([this.write(''), new Promise((resolve) => process.stderr.write('', resolve))]);
  }
}

/** A mistyped command line, or an application's own error, can repeat a URL. */
export function withoutPasswords(text: string): string {
  return text
    .replaceAll(/(:\/\/|(?<=['\s=])\w*:(?!\/\/)(?=[^\s'"]*@[\w.-]+:\d))[^\n]*@/g, '$1***@')
    .replaceAll(/(password=)[^\s&']+/gi, '$1***');
}
