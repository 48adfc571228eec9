/** A provider's injection token. */
export type Token = string | symbol | (abstract new (...args: never[]) => unknown);

/** Resolves one of the application's providers. Fails with `INVALID_CONFIG` if there is none. */
export type Resolve = <T>(token: Token) => T;

/** The value of an option that names a store. Decorators run before injection, so the store is opened at boot. */
export interface StoreSource<Store> {
  open(resolve: Resolve, namespace: string): Store;
}

export function isStoreSource(value: unknown): boolean {
  return typeof (value as Partial<StoreSource<unknown>> | null | undefined)?.open === 'function';
}
