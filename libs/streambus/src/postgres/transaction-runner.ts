/** Lets the Postgres stores use your ORM's transactions, so that `ctx.tx` and `publish(event, { tx })` are of type `Tx`. */
export interface TransactionRunner<Tx = unknown> {
  /**
   * Runs `work` in a new transaction. Commits and resolves to the result of `work`, or rolls back and rethrows if
   * `work` fails.
   */
  run<T>(work: (tx: Tx) => Promise<T>): Promise<T>;
  /**
   * Runs one statement in `tx`, with `params` for `$1`, `$2` and so on.
   * Resolves to its rows, as an array or as `{ rows }`, with the columns named as the statement names them.
   */
  query(tx: Tx, sql: string, params: unknown[]): Promise<unknown>;
}
