import { Aggregate, Apply, EventType, Projection, type ProjectionContext } from 'nestjs-streambus';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { type Balance, OPENING_PENCE } from '../history.js';

// Neither event has a business ID, so only a command's ID stops a second copy. Each names the call that decided it.

/** One side of a transfer. */
@EventType('moved', { topic: 'transfers', key: 'key' })
export class Moved {
  constructor(
    readonly key: string,
    readonly call: string,
    readonly pence: number,
  ) {}
}

@EventType('toggled', { topic: 'transfers', key: 'key' })
export class Toggled {
  constructor(
    readonly key: string,
    readonly call: string,
    readonly frozen: boolean,
  ) {}
}

@Aggregate({ topic: 'transfers', snapshotEvery: 20, version: 1 })
export class Funds {
  pence = OPENING_PENCE;

  @Apply(Moved)
  moved({ pence }: Moved): void {
    this.pence += pence;
  }
}

/** Nothing may leave a frozen wallet. A transfer only reads this key. */
@Aggregate({ topic: 'transfers', snapshotEvery: 20 })
export class Freeze {
  frozen = false;

  @Apply(Toggled)
  toggled({ frozen }: Toggled): void {
    this.frozen = frozen;
  }
}

class Balances {
  @Apply(Moved)
  async moved({ key, pence }: Moved, { view, version }: ProjectionContext): Promise<void> {
    const old = (await view.get<Balance>(key)) ?? { pence: OPENING_PENCE, applied: 0, newest: 0 };
    view.set(key, { pence: old.pence + pence, applied: old.applied + 1, newest: Math.max(old.newest, version!) });
  }
}

const options = { commutative: true, lease: '2s', indexes: [['pence']] };

@Projection('balances', options)
class BalancesInRedis extends Balances {}

@Projection('balances-in-postgres', { ...options, store: postgresProjectionStore(pg.Pool) })
class BalancesInPostgres extends Balances {}

export const BALANCES = { balances: BalancesInRedis, 'balances-in-postgres': BalancesInPostgres };
