import { configError, type StreamBusError } from '../../core/errors.js';

/** The stored format that this release reads and writes. */
export const FORMAT = 3;

/** What the registry says of the namespace's format. An empty namespace has neither field. */
export interface StoredFormat {
  format?: string | null;
  /** The format that it had, until its migration has ended. */
  migratingFrom?: string | null;
}

/** The format from which the namespace has yet to be migrated, if there is one. */
export function olderFormat({ format, migratingFrom }: StoredFormat): number | undefined {
  const oldest = Number(migratingFrom ?? format ?? FORMAT);
  return oldest < FORMAT ? oldest : undefined;
}

/** The error for a namespace that a later release has migrated, if one has. */
export function newerFormatError(namespace: string, { format }: StoredFormat): StreamBusError | undefined {
  if (Number(format ?? FORMAT) <= FORMAT) return undefined;
  return configError(
    'newer-format',
    `Namespace "${namespace}" is stored in format ${format}, and this release reads format ${FORMAT}. Upgrade nestjs-streambus.`,
  );
}

export function olderFormatError(namespace: string, format: number): StreamBusError {
  return configError(
    'older-format',
    `Namespace "${namespace}" is stored in format ${format}, and this release reads format ${FORMAT}. Stop its pods and boot the application with this release, which migrates it. Until then, use the tools of the release that the pods run.`,
  );
}
