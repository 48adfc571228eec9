import { isCluster } from '../connection/clients.js';
import type { Connection } from '../connection/connection.js';

/** Knows whether one command may name the keys of several streams. */
export class Sharding {
  private sharded: boolean | undefined;

  constructor(private readonly redis: Connection) {}

  /** A proxy, or a one-node Cluster, looks like a single server until it refuses such a command. */
  refused(): void {
    this.sharded = true;
  }

  async isSharded(): Promise<boolean> {
    const clustered = this.sharded ?? (await this.redis.use(async (client) => isCluster(client)));
    return (this.sharded ||= clustered);
  }
}
