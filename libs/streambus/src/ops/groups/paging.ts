import { z } from 'zod';

/** Which page of a list to read. Lists are ordered by stream, and within a stream oldest first. */
export interface PageQuery {
  /** The `ref` of the previous page's last item. */
  after?: string;
  /** Default 100, at most 1,000. A page with fewer items is the last. */
  limit?: number;
}

export const pageSchema = z.strictObject({
  after: z.string().optional(),
  limit: z.int().min(1).max(1_000).default(100),
});
