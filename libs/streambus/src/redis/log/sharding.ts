import { isCluster } from '../clients.js';
import type { Connection } from '../connection.js';

/** Knows whether one command may name the keys of several streams. */
export class Sharding {
  private sharded: boolean | undefined;

  constructor(private readonly redis: Connection) {}

  async isSharded(): Promise<boolean> {
    return (this.sharded ??= await this.redis.use(async (client) => isCluster(client)));
  }
}
