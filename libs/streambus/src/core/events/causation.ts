import { AsyncLocalStorage } from 'node:async_hooks';

/** The IDs that events inherit when a handler publishes them. They point to the event being handled. */
export interface Cause {
  readonly causationId: string;
  readonly correlationId: string;
}

export const currentCause = new AsyncLocalStorage<Cause | undefined>();
