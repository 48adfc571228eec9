/** The key of one subject. `secret` is undefined once it has been destroyed. */
export interface SubjectKey {
  id: string;
  subject: string;
  secret: Buffer | undefined;
  /** It is another namespace's, and so no erasure in this one destroys it. */
  foreign?: boolean;
}

/** The keys of one bus, as its readers and publishers use them. */
export interface Keys {
  /** Fails if the store has never had one of them. */
  find(ids: readonly string[]): Promise<SubjectKey[]>;
  /** Those keys, if they can be had without waiting. */
  peek(ids: readonly string[]): SubjectKey[] | undefined;
  /** Makes those that there are not yet. */
  keysFor(subjects: readonly string[]): Promise<SubjectKey[]>;
  /** Resolves once no process can use the key any more, and says whether there was one. */
  destroy(subject: string): Promise<boolean>;
  close(): void;
}

export interface StoreIdentity {
  /** Tells this store from any other. */
  id: string;
  /** Every erasure sets a new random one. A count would repeat itself once the store has gone back to an older state. */
  erasureMark: string;
}

/** Holds a key for each subject of personal data. */
export interface KeyStore {
  /** Never set. It keeps one kind of store from compiling in another's place. */
  readonly storeFor?: 'keys';
  /** @internal */
  identity(): Promise<StoreIdentity>;
  /** @internal Stores each key unless its subject has a live one, and gives the subjects' keys. It may leave out one that is being erased. */
  keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]>;
  /** @internal Leaves out those that it has never had. */
  find(ids: readonly string[]): Promise<SubjectKey[]>;
  /** @internal Leaves a record that the key has been there, and says whether one was. It sets the mark either way: a process may hold a key that the store has lost. */
  destroy(subject: string, erasureMark: string): Promise<boolean>;
  /** @internal Stores another store's keys. One that is destroyed in either stays so. */
  adopt?(keys: readonly SubjectKey[]): Promise<void>;
  /** @internal Ends the connections that it has opened for itself. The next call connects again. */
  disconnect?(): void;
}
