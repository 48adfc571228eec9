// A pod beside a publisher: with the group and the projection of volume.ts, or with nothing to do but archive.
import type { TopicOptions } from 'nestjs-streambus';
import { BalancesInPostgres, Billing, boot, type Place } from './app.js';
const { place, topic, bare } = JSON.parse(process.argv[2]!) as { place: Place; topic: TopicOptions; bare?: true };
await boot(place, topic, bare ? [] : [Billing, BalancesInPostgres]);
process.send!({ booted: true });
