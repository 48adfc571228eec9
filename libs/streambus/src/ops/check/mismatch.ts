import type { ReaderKind } from '../../core/catalog/build.js';

/** Something in the stored history, or in another service, that a build does not fit. */
export interface Mismatch {
  kind:
    | 'type-without-class'
    | 'invalid-event'
    | 'new-group'
    | 'changed-projection'
    | 'changed-aggregate'
    | 'older-format'
    | 'refused-boot'
    | 'personal-data'
    | 'incompatible'
    | 'unknown';
  /** The build would lose, repeat or stall on events, or fail to boot. */
  breaks: boolean;
  message: string;
  /** This and the following fields are set for `'incompatible'` and `'unknown'`; `field` only if one is at fault. */
  topic?: string;
  type?: string;
  field?: string | undefined;
  publisher?: string | null;
  reader?: { service: string | null; kind: ReaderKind; name: string };
  remedy?: string;
}
