import { isDeepStrictEqual } from 'node:util';
import { type Answer, freezeOf, type Note, type Request, type Seen } from '../history.js';
import type { Report } from './runs.js';
import type { SerialOrder, TransferEntry } from './serial-order.js';

interface Call {
  call: string;
  command?: string;
  request: Request;
  /** The latest place that any answer had shown when it began. */
  floor: number;
  /** What the last run of its `decide` saw. */
  saw?: Seen;
}

/** The rules, written again: the events that a request leads to, or undefined for a refusal. */
function decide(request: Request, saw: Seen): Pick<TransferEntry, 'key' | 'pence' | 'frozen'>[] | undefined {
  if ('frozen' in request) return [{ key: freezeOf(request.wallet), frozen: request.frozen }];
  const { from, to, pence } = request;
  if (saw[freezeOf(from)]!.value || Number(saw[from]!.value) < pence) return undefined;
  return [
    { key: from, pence: -pence },
    { key: to, pence },
  ];
}

const text = (value: unknown) => JSON.stringify(value);

/** Follows the calls of `transact` and `execute` through a history, and explains each by a place in the stream. */
export class Transfers {
  /** `stored` and `freezes` count appends, and the others answers. */
  readonly counts = { stored: 0, freezes: 0, refused: 0, repeated: 0, idTaken: 0, outages: 0 };
  private readonly calls = new Map<string, Call>();
  /** By call: the place just before its append. */
  private readonly places: Map<string, number>;
  /** By command: the call whose events are stored, once that has begun. */
  private readonly winners = new Map<string, Call>();
  private floor = 0;

  constructor(
    private readonly order: SerialOrder,
    private readonly report: Report,
  ) {
    this.places = new Map(order.appends.map(({ call }, place) => [call, place]));
  }

  add(note: Note): void {
    if (note.what === 'calling') this.began({ ...note, floor: this.floor });
    else if (note.what === 'deciding') this.calls.get(note.call)!.saw = note.saw;
    else if (note.what === 'answered') this.answered(this.calls.get(note.call)!, note.answer);
  }

  finish(): void {
    for (const [place, { call, entries }] of this.order.appends.entries()) {
      this.counts[entries[0]!.frozen === undefined ? 'stored' : 'freezes']++;
      if (this.places.get(call) !== place) this.report('doubled', `call ${call} has events in two places`);
      else this.explainAppend(call, place, entries);
    }
    for (const wallet of this.order.wallets) {
      const version = this.order.statesOf(wallet).findIndex(({ value }) => Number(value) < 0);
      if (version >= 0) this.report('overdraft', `wallet ${wallet} is overdrawn at version ${version}`);
    }
  }

  private began(call: Call): void {
    this.calls.set(call.call, call);
    if (call.command === undefined || !this.places.has(call.call)) return;
    if (this.winners.has(call.command)) this.report('doubled', `command ${call.command} is stored twice`);
    else this.winners.set(call.command, call);
  }

  private answered(call: Call, answer: Answer): void {
    const winner = call.command === undefined ? call : this.winners.get(call.command);
    const place = winner && this.places.get(winner.call);
    const isSame = isDeepStrictEqual(winner?.request, call.request);
    if (place !== undefined && place < call.floor && winner !== call && call.saw)
      this.report('repeat', `call ${call.call} decided again on command ${call.command}`);
    if (answer === 'outage') this.counts.outages++;
    else if (answer === 'refused') this.refused(call, place);
    else if (answer === 'ID taken') {
      this.counts.idTaken++;
      if (isSame || !winner) this.report('repeat', `call ${call.call} was told that its ID had had another input`);
    } else if (answer === 'failed') return;
    else if (place === undefined) this.report('lost', `the stream lacks the confirmed call ${call.call}`);
    else if (!isSame) this.report('repeat', `call ${call.call} got the receipts of another input`);
    else this.confirmed(call, answer, place);
  }

  private confirmed({ call, command }: Call, receipts: Exclude<Answer, string>, place: number): void {
    const append = this.order.appends[place]!;
    const isRepeat = append.call !== call;
    if (isRepeat) this.counts.repeated++;
    // The library may have sent a command again after a lost reply, and then finds its own events.
    const duplicate = isRepeat || (command !== undefined && Boolean(receipts[0]?.duplicate));
    const stored = append.entries.map(({ id, version }) => ({ id, version, duplicate }));
    if (!isDeepStrictEqual(receipts, stored))
      this.report('receipts', `call ${call} got ${text(receipts)}, and the stream has ${text(stored)}`);
    this.floor = Math.max(this.floor, place + 1);
  }

  /** Its place is the earliest that fits. Past `storedAt` it would have been a repeat. */
  private refused({ call, request, saw, floor }: Call, storedAt = Infinity): void {
    this.counts.refused++;
    const refusal = `call ${call} was refused on ${text(saw)}`;
    if (!saw || decide(request, saw)) return this.report('refusal', `${refusal}, which allows it`);
    if (this.places.has(call)) return this.report('refusal', `${refusal}, and is stored`);
    const { first, last } = this.order.placesOf(saw);
    const place = Math.max(first, floor);
    const isFuture = first > 0 && !this.calls.has(this.order.appends[first - 1]?.call ?? '');
    if (first > last || isFuture) this.report('refusal', `${refusal}, which no moment until then had`);
    else if (place > last) this.report('stale', `${refusal}, which ended at place ${last}, after place ${floor}`);
    else if (place > storedAt) this.report('repeat', `${refusal}, when its command was stored`);
    else this.floor = Math.max(this.floor, place);
  }

  private explainAppend(call: string, place: number, entries: TransferEntry[]): void {
    const { request, saw, floor } = this.calls.get(call) ?? {};
    if (!request || !saw) return this.report('decision', `call ${call} is stored, and never decided`);
    const { first, last } = this.order.placesOf(saw);
    if (place < first || place > last || place < floor!)
      this.report('decision', `call ${call} is stored at ${entries[0]!.id}, where it cannot have seen ${text(saw)}`);
    const [decided, stored] = [decide(request, saw), entries.map(({ key, pence, frozen }) => ({ key, pence, frozen }))];
    if (text(decided) !== text(stored))
      this.report('append', `call ${call} decided ${text(decided)}, and the stream has ${text(stored)}`);
  }
}
