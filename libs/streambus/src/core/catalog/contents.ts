import type { BuildRecord } from './build.js';
import type { TypeShape } from './type-shape.js';

/** Stands for all applications that name no service. */
export const UNNAMED = '';

export interface StoredBuild extends BuildRecord {
  service: string;
  digest: string;
  /** When it first booted. */
  at: number;
  /** Its live processes. */
  processes: string[];
}

/** All that the catalog has, at one moment of Redis's clock. */
export interface Contents {
  /** The newest first. */
  builds: StoredBuild[];
  /** A shape has only a `topic` and its names if the publisher has no class for the type. */
  published: { service: string; shape: TypeShape }[];
  /** The service that owns each reader, by the reader's `record`. */
  owners: Map<string, string>;
  retired: Set<string>;
  /** By service: when it last had a process. */
  seenAt: Map<string, number>;
}

export function describeService(service: string): string {
  return service === UNNAMED ? 'an application that names no service' : `service "${service}"`;
}
