const [FIRST, AFTER_FEW, MOST] = [4, 16, 400];
const MOST_BYTES = 2 * 1024 * 1024;

/** An entry's size is known only once it is read. So reads start small, and follow the sizes seen. */
export class ReadSize {
  private most = FIRST;

  count(wanted: number): number {
    return Math.min(wanted, this.most);
  }

  note(entries: readonly { size: number }[]): void {
    const largest = entries.reduce((most, { size }) => Math.max(most, size), 1);
    this.most = Math.ceil(Math.min(MOST, Math.max(AFTER_FEW, 4 * entries.length), MOST_BYTES / largest));
  }
}
