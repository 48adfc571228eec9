import type { Outline, Outlines } from '../../core/projecting/outline.js';
import type { BusEnv } from '../bus-env.js';

type ByVersion = Record<number, Outline | undefined>;

/** A projection's outlines, as one record of the archive. */
export class ArchivedOutlines implements Outlines {
  constructor(
    private readonly env: BusEnv,
    private readonly name: string,
  ) {}

  async read(version: number): Promise<Outline | undefined> {
    return parse(await this.json())[version];
  }

  async exist(): Promise<boolean> {
    return (await this.json()) !== undefined;
  }

  save(version: number, outline: Outline): Promise<void> {
    return this.change((all) =>
      (all[version]?.revision ?? -1) < outline.revision ? { ...all, [version]: outline } : all,
    );
  }

  remove(): Promise<void> {
    return this.change(() => undefined);
  }

  private json(): Promise<string | undefined> {
    return this.env.archive.ask(({ records }) => records.get('outlines', this.name));
  }

  private async change(change: (all: ByVersion) => ByVersion | undefined): Promise<void> {
    for (;;) {
      const before = await this.json();
      const after = change(parse(before));
      const next = after && { json: JSON.stringify(after) };
      if (next?.json === before) return;
      if (await this.env.archive.ask(({ records }) => records.swap('outlines', this.name, before, next))) return;
    }
  }
}

function parse(json = '{}'): ByVersion {
  return JSON.parse(json) as ByVersion;
}
