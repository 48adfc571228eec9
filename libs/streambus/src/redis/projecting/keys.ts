export type ProjectionKeys = ReturnType<typeof projectionKeys>;

/** The keys of one projection. They share a Cluster slot, whose tag no stream can have. */
export function projectionKeys(namespace: string, projection: string) {
  const prefix = `${namespace}:{${namespace}::${projection}}:`;
  return {
    /** Hash: `lease <name>` gives `<writer> <expiry>`, `report <name>` the writer's report, `seen <version>` a time. */
    leases: `${prefix}leases`,
    /** Hashes: jobs by ID. */
    openJobs: `${prefix}jobs`,
    endedJobs: `${prefix}ended`,
    /** List: the IDs of ended jobs, newest first. */
    history: `${prefix}history`,
    /** Set: the IDs of open jobs that are to stop. */
    cancels: `${prefix}cancels`,
    /** Exists from the removal of a projection whose store is elsewhere until that store has been emptied. */
    removed: `${prefix}removed`,
    catalog: `${prefix}catalog`,
    /** A generation's fence and checkpoint, its documents, their IDs in order, its business IDs and its index entries. */
    generation(number: number): [state: string, documents: string, order: string, seen: string, indexed: string] {
      const key = (thing: string) => `${prefix}${thing}:${number}`;
      return [key('generation'), key('documents'), key('order'), key('seen'), key('indexed')];
    },
  };
}
