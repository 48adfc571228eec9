import type { BusEnv } from '../redis/bus-env.js';
import { type GroupStatus, readGroupStatus } from './groups/group-status.js';
import { RecordedGroup } from './groups/recorded-group.js';

/** What the library's own parts need of all groups. Operators go through `BusAdmin`. */
export class GroupAdmin {
  constructor(private readonly env: BusEnv) {}

  /** One row for each group and topic, in alphabetical order. */
  async status(): Promise<GroupStatus[]> {
    return (await Promise.all((await RecordedGroup.list(this.env)).map(readGroupStatus))).flat();
  }

  /** How many of the group's keys will run again by themselves, now or after a delay. */
  async dueKeys(group: string): Promise<number> {
    const { targets } = await RecordedGroup.find(this.env, group);
    const sizes = targets.map((target) => target.dueKeys());
    return (await Promise.all(sizes)).reduce((sum, size) => sum + size, 0);
  }

  /** Makes every retry that waits for its time due now, and gives how many keys that was. */
  async hurry(group: string): Promise<number> {
    let total = 0;
    for (const target of (await RecordedGroup.find(this.env, group)).targets) total += await target.hurry();
    return total;
  }
}
