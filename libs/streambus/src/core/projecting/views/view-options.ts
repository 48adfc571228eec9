import { z } from 'zod';
import { parseId } from '../../log/stream-id.js';
import { type EventReceipt, placesOf } from '../../log/token.js';
import { type Duration, timerDuration } from '../../options.js';
import { documentId } from '../document.js';
import { orderSchema, type ViewOrder, type ViewWhere, whereSchema } from './query.js';
import { LIST_CURSOR, MAX_CURSOR } from './reads.js';

/** The options that every read of a view takes. */
export interface ViewReadOptions {
  /**
   * Waits until these events are applied: pass their receipts, or the text that `tokenOf` made from them. Events of
   * topics that the projection does not read are ignored.
   */
  after?: string | EventReceipt | readonly EventReceipt[] | undefined;
  /** How long to wait for `after`, for a new version to be filled, or for a failing database. Default `'5s'`. */
  timeout?: Duration;
}

/** The options of `View.list`. */
export interface ViewListOptions extends ViewReadOptions {
  /** Only IDs that begin with this text. */
  prefix?: string;
  /** The cursor of the page before. */
  cursor?: string | null;
  /** Default 100, at most 1,000. */
  limit?: number;
}

/** The options of `View.count`. @inline */
export interface ViewCountOptions<Document = unknown> extends ViewReadOptions {
  /** Default: all documents. */
  where?: ViewWhere<Document>;
}

/** The options of `View.query`. */
export interface ViewQueryOptions<Document = unknown>
  extends ViewCountOptions<Document>, Omit<ViewListOptions, 'prefix'> {
  /**
   * The sort order. Ties are sorted by ID, in the same direction. Default: the order of the shortest index that can
   * answer `where`.
   */
  orderBy?: ViewOrder<Document>;
}

const receipt = z.looseObject({
  id: z.string().refine((id) => parseId(id) === id, { error: 'expected a stream ID' }),
  topic: z.string(),
  partition: z.int().min(0).default(0),
});

/** An event to wait for. One that came from a token is untrusted input, and may not exist. */
export type AwaitedEvent = EventReceipt & { isFromToken?: boolean };

const token = z
  .string()
  .transform((text): AwaitedEvent[] => placesOf(text).map((place) => ({ ...place, isFromToken: true })));
const receipts = z.preprocess(
  (after) => [after ?? []].flat(),
  z.array(receipt.transform(({ id, topic, partition }) => ({ id, topic, partition }))),
);
const limit = z.int().min(1).max(1_000).default(100);

export const readSchema = z.strictObject({
  after: z.union([token, receipts], { error: 'expected a token or receipts' }).optional(),
  timeout: timerDuration.default(5_000),
});

export const listSchema = readSchema.extend({
  prefix: z.string().default('').transform(documentId),
  cursor: z.string().max(MAX_CURSOR).regex(LIST_CURSOR, { error: 'expected the cursor of an earlier page' }).nullish(),
  limit,
});

export const countSchema = readSchema.extend({ where: whereSchema });
export const querySchema = countSchema.extend({ orderBy: orderSchema, cursor: z.string().nullish(), limit });
