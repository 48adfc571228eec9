import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { type EventStore, type ExecuteOptions, type Receipt, StreamBusError } from 'nestjs-streambus';
import { seeded } from '../../test/support/random.js';
import { type Answer, freezeOf, type Note, type Request, type Seen } from '../history.js';
import { isOutage } from './insist.js';
import { Freeze, Funds, Moved, Toggled } from './money.js';

export const CALLERS_EACH = 2;
export const WALLETS = ['a', 'b', 'c', 'd', 'e'];

class Refusal extends Error {}

/** It follows from the seed, so that any process can repeat a command. */
function requestOf(seed: string): Request {
  const random = seeded(seed);
  const from = random.pick(WALLETS);
  if (random.chance(0.2)) return { wallet: from, frozen: random.chance(0.2) };
  return { from, to: random.pick(WALLETS.filter((wallet) => wallet !== from)), pence: 1 + random.below(6) };
}

/** One process's transfers and freezes. */
export class Transfers {
  constructor(
    private readonly store: EventStore,
    private readonly note: (note: Note) => void,
  ) {}

  /** The callers of all processes begin each turn at the same moment, so that they race. */
  async run(turnMs: number, ending: AbortSignal): Promise<void> {
    const caller = async () => {
      while (!ending.aborted) {
        await pause(turnMs - (Date.now() % turnMs));
        await this.takeTurn(Math.round(Date.now() / turnMs));
      }
    };
    await Promise.all(Array.from({ length: CALLERS_EACH }, caller));
  }

  private async takeTurn(turn: number): Promise<void> {
    const [lot, own] = [Math.random(), randomUUID().slice(-12)];
    const earlier = `turn ${turn - Math.ceil(Math.random() * 50)}`;
    if (lot < 0.25) return this.insist(`turn ${turn}`);
    if (lot < 0.35) return this.insist(earlier);
    if (lot < 0.4) return this.insist(earlier, requestOf(own));
    if (lot < 0.8) return this.insist(own);
    // Without an ID. The second call finds the states that the first has left in this process.
    for (let n = 0; n < 2; n++) await this.call(requestOf(own));
  }

  private async insist(command: string, request = requestOf(command)): Promise<void> {
    while ((await this.call(request, command)) === 'outage') await pause(50);
  }

  private async call(request: Request, command?: string): Promise<Answer> {
    const call = randomUUID().slice(-12);
    this.note({ what: 'calling', call, command, request });
    const options = command === undefined ? {} : { command: { id: command, input: request } };
    const answer = await this.send(call, request, options).then(
      (receipts) => receipts.map(({ id, version, duplicate }) => ({ id, version: version!, duplicate })),
      (error: unknown) => this.answerTo(call, error),
    );
    this.note({ what: 'answered', call, answer });
    return answer;
  }

  private answerTo(call: string, error: unknown): Answer {
    if (error instanceof Refusal) return 'refused';
    if (isOutage(error)) return 'outage';
    const code = error instanceof StreamBusError && error.code;
    if (code === 'DUPLICATE_CONFLICT') return 'ID taken';
    if (code === 'CLOSED') throw error;
    this.note({ what: 'failed', call: `call ${call}`, error: String(error) });
    return 'failed';
  }

  private send(call: string, request: Request, options: ExecuteOptions): Promise<Receipt[]> {
    const deciding = (saw: Seen) => this.note({ what: 'deciding', call, saw });
    if ('frozen' in request) {
      const key = freezeOf(request.wallet);
      const decide = ({ frozen }: Freeze, version: number) => {
        deciding({ [key]: { version, value: frozen } });
        return [new Toggled(key, call, request.frozen)];
      };
      return this.store.execute(Freeze, key, decide, options);
    }
    const { from, to, pence } = request;
    return this.store.transact(
      { from: [Funds, from], to: [Funds, to], freeze: [Freeze, freezeOf(from)] },
      (states, versions) => {
        deciding({
          [from]: { version: versions.from, value: states.from.pence },
          [to]: { version: versions.to, value: states.to.pence },
          [freezeOf(from)]: { version: versions.freeze, value: states.freeze.frozen },
        });
        if (states.freeze.frozen || states.from.pence < pence) throw new Refusal();
        return [new Moved(from, call, -pence), new Moved(to, call, pence)];
      },
      options,
    );
  }
}
