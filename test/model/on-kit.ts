// Takes the steps of a real run on the test kit, at the same times, and holds each answer against the model's.
import { answerOf, appOf, makeCall, refusalOf, stateOf } from './calls.js';
import { stalling } from './facts.js';
import { lookAtApp, same } from './look.js';
import { Model } from './model.js';
import type { Taken } from './run.js';
import { Outside } from './outside.js';
import { type Build, isCall } from './scenario.js';

export async function runOnKit(build: Build, taken: Taken[]): Promise<void> {
  const outside = new Outside();
  const model = new Model(build);
  const { startKit } = await appOf(build.edition);
  let now = taken[0]!.at;
  const app = await startKit(build, { outside, namespace: 'test', lease: '60s', isAlive: () => true }, now);
  const { kit } = app;

  async function take({ step, place, at }: Taken): Promise<void> {
    await kit.advance(Math.max(0, at - now));
    now = Math.max(now, at);
    const versions = new Map(model.log.map(({ wallet }) => [wallet, model.history(wallet).length]));
    const [{ dead }, stored] = [step.do === 'redrive' ? model.picture() : { dead: [] }, model.log.length];
    // The kit's clock can be a little ahead of the real run's, which decides a race with a deadline.
    const expected = model.take(step, place, now);
    switch (step.do) {
      case 'look': {
        await kit.advance('10s');
        model.passTime(now + 10_000);
        const picture = model.picture();
        await lookAtApp(app, outside, picture);
        same(
          'dead letters',
          kit
            .deadLetters()
            .map(({ businessId }) => businessId!)
            .toSorted(),
          picture.dead,
        );
        return same('schedules', kit.scheduled().length, picture.schedules.length);
      }
      case 'an hour passes':
        return kit.advance('2h');
      case 'redrive':
      case 'skip':
        for (const ref of dead) outside.mended.add(ref);
        return same('the answer', { result: await kit[step.do]() }, expected);
      case 'erase':
        return kit.erase(step.person);
      case 'import':
        return kit.deliver(
          ...model.log
            .slice(stored)
            .filter(({ ref }) => ref.startsWith('f'))
            .map(app.eventOf),
        );
      case 'stall and skip':
        return kit.deliver(app.eventOf(stalling(place, step.wallet)));
      case 'read':
        return same('the load', await stateOf(app, step.wallet), (expected as any).result.state);
      default: {
        // The kit has one build for its whole life, and no operator for projections.
        if (!isCall(step)) return;
        const answer = await makeCall(app, step, {
          place,
          versionOf: (wallet) => versions.get(wallet) ?? 0,
          transaction: async (commit, work) => {
            if (commit) await work({});
          },
        }).then(answerOf, refusalOf);
        if (step.do === 'schedule soon') {
          // The real run waited for it before the wallet's next event.
          await kit.advance(30);
          now += 30;
        }
        const { message, ...plain } = (answer ?? {}) as any;
        if (step.do !== 'order' && step.do !== 'ship') same(`the answer (${message ?? ''})`, plain, expected ?? {});
      }
    }
  }

  try {
    for (const each of taken) {
      // The kit cannot end an instance, so it can follow the run no further.
      if (each.step.do === 'end instance') break;
      await take(each).catch((error: Error) => {
        throw new Error(`On the test kit, at step ${each.place}: ${error.message}`, { cause: error });
      });
    }
    same('what the handlers saw on the test kit', outside.violations, []);
  } finally {
    await app.close();
  }
}
