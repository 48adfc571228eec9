import type { BusEnv } from '../../redis/bus-env.js';
import { GroupRows } from '../../redis/control/group-rows.js';
import { type GroupStatus, readGroupStatus } from './group-status.js';
import { RecordedGroup } from './recorded-group.js';

/** Up to here it is cheaper for each script to look at all groups by itself. */
const FEW_GROUPS = 8;

/** What the library's own parts need of all groups. Operators go through `BusAdmin`. */
export class GroupAdmin {
  constructor(private readonly env: BusEnv) {}

  /** One row for each group and topic, in alphabetical order. */
  async status(): Promise<GroupStatus[]> {
    const groups = await RecordedGroup.list(this.env);
    const shared = groups.length > FEW_GROUPS ? new GroupRows(this.env.redis) : undefined;
    return (await Promise.all(groups.map((group) => readGroupStatus(group, shared)))).flat();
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
