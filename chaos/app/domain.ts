import 'reflect-metadata';
import { IsInt, IsString } from 'class-validator';
import { Aggregate, Apply, EventType, Projection, type ProjectionContext } from 'nestjs-streambus';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import pg from 'pg';

/** About half of the processes are a build that has renamed a type and a group, as in a rolling deploy that never ends. */
export const IS_RENAMED = Math.random() < 0.5;

/** An account's nth payment, which is for n pence. */
@EventType(IS_RENAMED ? 'payment.made' : 'paid', {
  topic: 'payments',
  key: 'account',
  businessId: ({ account, n }) => `${account}/${n}`,
  formerly: IS_RENAMED ? ['paid'] : [],
})
export class Paid {
  @IsString() account: string;
  @IsInt() n: number;

  constructor(account: string, n: number) {
    this.account = account;
    this.n = n;
  }
}

/** A wallet's nth draw, as its writer believed. */
@EventType('drawn', { topic: 'wallets', key: 'wallet', businessId: 'command' })
export class Drawn {
  @IsString() wallet!: string;
  @IsString() command!: string;
  @IsInt() n!: number;

  constructor(init: Drawn) {
    Object.assign(this, init);
  }
}

@Aggregate({ topic: 'wallets', snapshotEvery: 20, version: 1 })
export class Wallet {
  draws = new Map<string, number>();

  @Apply(Drawn)
  drawn({ command, n }: Drawn): void {
    this.draws.set(command, n);
  }
}

/** Each publisher's first ten accounts. To note every reader's sight of every payment would limit the rate. */
export const isWatched = (account: string) => /\.\d$/.test(account);

/** A pod sets `saw`, to note what its readers are given. */
export const watcher: { saw?: (reader: string, event: Paid, id: string) => void } = {};

class Totals {
  @Apply(Paid)
  async paid({ account, n }: Paid, { view, id }: ProjectionContext): Promise<void> {
    watcher.saw?.(this.constructor.name, { account, n }, id);
    view.set(account, ((await view.get<number>(account)) ?? 0) + n);
  }
}

@Projection('totals')
class TotalsInRedis extends Totals {}

@Projection('totals-in-postgres', { store: postgresProjectionStore(pg.Pool) })
class TotalsInPostgres extends Totals {}

export const PROJECTIONS = { totals: TotalsInRedis, 'totals-in-postgres': TotalsInPostgres };
/** All writers contend for one wallet for a second, and then leave it for seven, in which it can go cold. */
export const walletOfTheMoment = () => `w${Math.floor(Date.now() / 1_000) % 8}`;

export function streamsOf(topic: string, partitions: number): string[] {
  return partitions === 1 ? [`chaos:${topic}`] : Array.from({ length: partitions }, (_, n) => `chaos:${topic}:${n}`);
}
