/** The key of one subject. `secret` is undefined once it has been destroyed. */
export interface SubjectKey {
  id: string;
  subject: string;
  secret: Buffer | undefined;
}

/** Holds a key for each subject of personal data. */
export interface KeyStore {
  /** Never set. It keeps one kind of store from compiling in another's place. */
  readonly storeFor?: 'keys';
  /** @internal Tells this store from any other, and counts its erasures. */
  identity(): Promise<{ id: string; erasures: number }>;
  /** @internal Stores each key unless its subject has a live one, and gives the subjects' keys. It may leave out one that is being erased. */
  keysFor(candidates: readonly SubjectKey[]): Promise<SubjectKey[]>;
  /** @internal Leaves out those that it has never had. */
  find(ids: readonly string[]): Promise<SubjectKey[]>;
  /** @internal Leaves a record that the key has been there, and says whether one was. */
  destroy(subject: string): Promise<boolean>;
}
