import {
  Body,
  Controller,
  Get,
  NotFoundException,
  Param,
  Post,
  UnprocessableEntityException,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { IsInt, IsString, Length, Max, Min } from 'class-validator';
import { EventStore, type Receipt } from 'nestjs-streambus';
import { CardCredited, CardDebited, GiftCard } from './gift-card.js';

class TopUp {
  /** Chosen by the client, which sends the same one again after a timeout. */
  @IsString() @Length(1, 100) requestId!: string;
  @IsString() @Length(1, 100) to!: string;
  @Min(1) @Max(1e6) @IsInt() pence!: number;
}

class Transfer extends TopUp {
  @IsString() @Length(1, 100) from!: string;
}

@Controller('gift-cards')
@UsePipes(new ValidationPipe({ transform: true, whitelist: true }))
export class GiftCardsController {
  constructor(private readonly store: EventStore) {}

  @Post('top-ups')
  topUp(@Body() body: TopUp): Promise<Receipt[]> {
    const command = { id: body.requestId, input: body };
    return this.store.execute(GiftCard, body.to, () => [new CardCredited(body.to, body.pence)], { command });
  }

  /** Both cards change or neither does, and no card is overdrawn, whichever pods race for it. */
  @Post('transfers')
  transfer(@Body() body: Transfer): Promise<Receipt[]> {
    return this.store.transact(
      { from: [GiftCard, body.from], to: [GiftCard, body.to] },
      ({ from, to }) => {
        if (!from.issued || !to.issued) throw new NotFoundException('Both cards must have been topped up once.');
        if (from.pence < body.pence) throw new UnprocessableEntityException(`The card has only ${from.pence} pence.`);
        return [new CardDebited(body.from, body.pence), new CardCredited(body.to, body.pence)];
      },
      { command: { id: body.requestId, input: body } },
    );
  }

  @Get(':card')
  async balance(@Param('card') card: string): Promise<{ pence: number }> {
    const { state } = await this.store.load(GiftCard, card);
    if (!state.issued) throw new NotFoundException('There is no such card.');
    return { pence: state.pence };
  }
}
