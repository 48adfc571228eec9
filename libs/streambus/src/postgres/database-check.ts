import { configError, quote } from '../core/errors.js';
import type { Database } from './database.js';

/** Text that a plugin or a type parser may take for something else. */
const SAMPLES = ['{"a_b": 1}', '[1]', '2026-01-01T00:00:00.000Z', '1', 'true', '', ' é🙂 '];

const ENCODING = `SELECT current_setting('server_encoding') AS encoding, current_database()::text AS name`;
const ECHO = `SELECT ${SAMPLES.map((_, place) => `$${place + 1}::text AS c${place}`).join(', ')}, NULL::text AS nothing`;

/** Fails with `INVALID_CONFIG` unless the database can hold any text, and the runner gives text back as it is. */
export async function checkDatabase<Tx>(database: Database<Tx>, tx: Tx, store: string): Promise<void> {
  const [found] = await database.rows<{ encoding?: unknown; name: string }>(tx, ENCODING);
  if (typeof found?.encoding === 'string' && found.encoding !== 'UTF8') {
    throw configError(
      'unsupported-server',
      `The Postgres database "${found.name}" has the encoding ${found.encoding}, and the ${store} tables must hold any text. ` +
        `Use a database made with CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0.`,
    );
  }
  const [echo] = await database.rows<Record<string, unknown>>(tx, ECHO, SAMPLES);
  const changed = SAMPLES.find((sample, place) => echo?.[`c${place}`] !== sample);
  if (changed === undefined && echo?.nothing === null) return;
  throw configError(
    'bad-wiring',
    `The pool or TransactionRunner of the ${store} tables changes results: ${changed === undefined ? 'NULL' : `the text ${quote(changed)}`} ` +
      `does not come back as it is. Let "query" bypass the ORM's plugins and type parsers. With Kysely: tx.withoutPlugins().executeQuery(...).`,
  );
}
