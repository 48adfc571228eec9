import { EventType } from 'nestjs-streambus';

// None has a business ID, so that a second copy would be stored.

@EventType('reminded', { topic: 'reminders' })
export class Reminded {
  constructor(readonly reminder: number) {}
}

@EventType('ticked', { topic: 'ticks' })
export class Ticked {}

export const TICK_MS = 1_000;

@EventType('posted', { topic: 'letters', key: () => 'box' })
export class Posted {
  constructor(readonly letter: number) {}
}

@EventType('noticed', { topic: 'notices' })
export class Noticed {
  constructor(readonly notice: number) {}
}
