import { IsInt, IsString } from 'class-validator';
import { Aggregate, Apply, EventType } from 'nestjs-streambus';

class Movement {
  @IsString() card: string;
  @IsInt() pence: number;

  constructor(card: string, pence: number) {
    this.card = card;
    this.pence = pence;
  }
}

@EventType('card.credited', { topic: 'gift-cards', key: 'card' })
export class CardCredited extends Movement {}

@EventType('card.debited', { topic: 'gift-cards', key: 'card' })
export class CardDebited extends Movement {}

@Aggregate({ topic: 'gift-cards', snapshotEvery: 100 })
export class GiftCard {
  issued = false;
  pence = 0;

  @Apply(CardCredited)
  credited({ pence }: CardCredited): void {
    this.issued = true;
    this.pence += pence;
  }

  @Apply(CardDebited)
  debited({ pence }: CardDebited): void {
    this.pence -= pence;
  }
}
