/** The key of one subject. `secret` is undefined once it has been destroyed. */
export interface SubjectKey {
  id: string;
  subject: string;
  secret: Buffer | undefined;
  /** The key belongs to another namespace, so no erasure in this namespace destroys it. */
  foreign?: boolean;
}

/** The keys of one bus, as its readers and publishers use them. */
export interface Keys {
  /** Fails if the store has never had one of these keys. */
  find(ids: readonly string[]): Promise<SubjectKey[]>;
  /** The keys with these IDs, if all are cached and the cache can be trusted. */
  peek(ids: readonly string[]): SubjectKey[] | undefined;
  /** The subjects' keys. Creates those that do not exist yet. */
  keysFor(subjects: readonly string[]): Promise<SubjectKey[]>;
  /** Resolves once no process can use the key any more, and says whether there was one. */
  destroy(subject: string): Promise<boolean>;
  close(): void;
}

export interface StoreIdentity {
  /** Tells this store from any other. */
  id: string;
  /** A random value that every erasure replaces. A counter could repeat after the store is restored from a backup. */
  erasureMark: string;
}

/** Holds a key for each subject of personal data. */
export interface KeyStore {
  /** Never set. It exists so that passing the wrong kind of store is a compile error. */
  readonly storeFor?: 'keys';
  /** @internal */
  identity(): Promise<StoreIdentity>;
  /**
   * @internal Stores each candidate unless its subject has a live key, and returns the subjects' keys. A key that is
   * being erased may be left out.
   */
  keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]>;
  /** @internal Leaves out the keys that the store has never had. */
  find(ids: readonly string[]): Promise<SubjectKey[]>;
  /**
   * @internal Destroys the subject's key, leaving a tombstone, and returns whether there was a key. It sets the mark
   * either way, since a process may have cached a key that the store has lost.
   */
  destroy(subject: string, erasureMark: string): Promise<boolean>;
  /** @internal Stores another store's keys. A key that is destroyed in either store stays destroyed. */
  adopt?(keys: readonly SubjectKey[]): Promise<void>;
  /** @internal Ends the connections that it has opened for itself. The next call connects again. */
  disconnect?(): void;
}
