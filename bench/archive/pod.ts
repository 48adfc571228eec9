// The group and the projection of volume.ts.
import type { TopicOptions } from 'nestjs-streambus';
import { BalancesInPostgres, Billing, boot, type Place } from './app.js';
const { place, topic } = JSON.parse(process.argv[2]!) as { place: Place; topic: TopicOptions };
await boot(place, topic, [Billing, BalancesInPostgres]);
process.send!({ booted: true });
