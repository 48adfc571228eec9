/** The keys of one projection. They share a Cluster slot, whose tag no stream can have. */
export class ProjectionKeys {
  /** Hash: `lease <name>` gives `<writer> <expiry>`, `report <name>` the writer's report, `seen <version>` a time. */
  readonly leases: string;
  /** Hashes: jobs by ID. */
  readonly openJobs: string;
  readonly endedJobs: string;
  /** List: the IDs of ended jobs, newest first. */
  readonly history: string;
  /** Set: the IDs of open jobs that are to stop. */
  readonly cancels: string;
  /** Exists from the removal of a projection whose store is elsewhere until that store has been emptied. */
  readonly removed: string;
  readonly catalog: string;
  private readonly prefix: string;

  constructor(namespace: string, projection: string) {
    this.prefix = `${namespace}:{${namespace}::${projection}}:`;
    this.leases = `${this.prefix}leases`;
    this.openJobs = `${this.prefix}jobs`;
    this.endedJobs = `${this.prefix}ended`;
    this.history = `${this.prefix}history`;
    this.cancels = `${this.prefix}cancels`;
    this.removed = `${this.prefix}removed`;
    this.catalog = `${this.prefix}catalog`;
  }

  /** A generation's fence and checkpoint, its documents, their IDs in order, and the business IDs that it has seen. */
  generation(number: number): [state: string, documents: string, order: string, seen: string] {
    const key = (thing: string) => `${this.prefix}${thing}:${number}`;
    return [key('generation'), key('documents'), key('order'), key('seen')];
  }
}
