import type { StreamRef } from '../../core/log/log.js';
import type { Database } from '../database.js';

// In every statement $1 is the namespace. In those about a stream, $2 is its topic and $3 its partition.
export const STREAM = 'namespace = $1::text AND topic = $2::text AND partition = $3::text::integer';
/** The number by which the other tables name that stream. */
export const STREAM_ID = `(SELECT id FROM streambus_streams WHERE ${STREAM})`;
/** The stream's row, locked for a durable change. */
export const LOCKED = `streambus_lock(jsonb_build_object('namespace', $1::text, 'topic', $2::text, 'partition', $3::text))`;
/** In a statement that locks no stream, this makes the commit durable. */
export const DURABLY = `CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`;

type Param = string | number;

/** One namespace's part of the archive's tables. */
export class Tables {
  constructor(
    readonly database: Database,
    readonly namespace: string,
  ) {}

  select<Row>(sql: string, stream: StreamRef | undefined, ...more: Param[]): Promise<Row[]> {
    return this.database.select<Row>(sql, this.params(stream, more));
  }

  change<Row>(sql: string, stream: StreamRef | undefined, ...more: Param[]): Promise<Row[]> {
    return this.database.change<Row>(sql, () => this.params(stream, more));
  }

  /** The JSON request for one of the SQL functions: the stream's name parts, plus `fields`. */
  request({ topic, partition }: StreamRef, fields: object): string {
    return JSON.stringify({ namespace: this.namespace, topic: topic.name, partition, ...fields });
  }

  private params(stream: StreamRef | undefined, more: Param[]): string[] {
    return [this.namespace, ...(stream ? [stream.topic.name, stream.partition] : []), ...more].map(String);
  }
}
