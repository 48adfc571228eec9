// An operator's actions on an instance. Each is stored as a step, and retried if another entry is stored first.
import { hasCode, quote, StreamBusError } from '../errors.js';
import { hasBegun, type PassedDeadline, type Step } from './history.js';
import { type Instance, unchanged } from './instance.js';

/** Returns whether the instance was still open. Fails with `NOT_FOUND`. */
export function endInstance(instance: Instance): Promise<boolean> {
  return amend(instance, 'ended by an operator', ({ ended, deadlines }) =>
    ended ? undefined : { ended: true, deadlines: [], cancelled: deadlines, refusal: undefined },
  );
}

/** Also restores a deadline that was skipped or cancelled. Fails with `NOT_FOUND`. */
export async function moveDeadline(instance: Instance, name: string, dueMs: number): Promise<void> {
  await amend(instance, `deadline ${name} moved by an operator`, (step) => {
    const own = step.deadlines.find((deadline) => deadline.name === name);
    if (!own) {
      const names = step.deadlines.map((deadline) => quote(deadline.name)).join(', ');
      const state = step.ended
        ? 'It has ended'
        : hasBegun(step)
          ? `Its deadlines: ${names || 'none'}`
          : 'It has not begun';
      throw new StreamBusError('NOT_FOUND', `Instance ${quote(instance.id)} has no deadline ${quote(name)}. ${state}.`);
    }
    if (own.dueMs === dueMs && !own.lost) return undefined;
    const moved = { name, setAt: step.setAt!, dueMs, inOrder: true as const, stored: own.stored };
    return { deadlines: step.deadlines.map((deadline) => (deadline === own ? moved : deadline)), cancelled: [own] };
  });
}

/** Records that a deadline will not fire, unless the instance no longer has it. */
export async function loseDeadline(instance: Instance, { name, setAt }: PassedDeadline, lost: 'skipped' | 'cancelled') {
  await amend(instance, `deadline ${name} ${lost} by an operator`, ({ deadlines }) => {
    const own = deadlines.find((deadline) => deadline.name === name && deadline.setAt === setAt && !deadline.lost);
    return (
      own && {
        deadlines: deadlines.map((deadline) => (deadline === own ? { ...own, lost } : deadline)),
        cancelled: [own],
      }
    );
  }).catch((error: unknown) => (hasCode(error, 'NOT_FOUND') ? undefined : Promise.reject(error)));
}

/** Returns false if `change` had nothing to change. */
async function amend(
  instance: Instance,
  on: string,
  change: (step: Step) => Partial<Step> | undefined,
): Promise<boolean> {
  for (;;) {
    const { last, version } = await instance.read();
    if (version === 0)
      throw new StreamBusError('NOT_FOUND', `The saga has no instance ${quote(instance.id)}. Check its ID.`);
    // Repeat the last step's scheduling: the process or operator call that stored it may have died before doing so.
    if (last) await instance.schedule(last);
    const step = unchanged(last?.payload, last?.payload.cause ?? 0, 0);
    const changes = change(step);
    if (!changes) return false;
    // Carry over the last step's unfinished work, since its entry may be handled again and looks for that here.
    const { partial, published = [], decidedIn = last?.id } = last?.payload ?? {};
    try {
      await instance.schedule(
        await instance.amend({ ...step, on, partial, published, decidedIn, ...changes }, last?.meta ?? {}, version),
      );
      return true;
    } catch (error) {
      if (!hasCode(error, 'VERSION_CONFLICT')) throw error;
    }
  }
}
