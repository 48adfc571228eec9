import { readFileSync } from 'node:fs';

/** What a trial publishes. */
export interface Workload {
  events: number;
  /** Default: every event has its own. */
  keys?: number;
  /** A JSON Lines file of the example shop's orders, which are repeated under new IDs. Default: sales of about 200 bytes. */
  file?: string;
}

export interface Payload {
  /** Its place in the workload, from 0. */
  n: number;
  orderId: string;
  customerId?: string;
  country: string;
  /** Only in an order from a file. */
  type?: string;
  /** By `now`, where latency is measured. */
  sentAt?: number;
}

export const BATCH = 500;
const COUNTRIES = ['Brazil', 'Canada', 'France', 'Germany', 'India', 'Japan', 'Kenya', 'Mexico', 'Norway', 'Spain'];

/** Milliseconds on the machine's monotonic clock, which all processes share. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

export function sale(n: number, keys = Infinity) {
  return {
    n,
    orderId: `order-${1e7 + n}`,
    customerId: `customer-${1e7 + (n % keys)}`,
    country: COUNTRIES[n % COUNTRIES.length]!,
    sku: `SKU-${1e4 + (n % 997)}`,
    quantity: 1 + (n % 9),
    totalPence: 1_000 + (n % 9_000),
    note: 'Leave the parcel with a neighbour if nobody is in.',
  };
}

export function* batchesOf({ events, keys, file }: Workload): Generator<Payload[]> {
  const payloadAt = file === undefined ? (n: number) => sale(n, keys) : repeating(file);
  for (let first = 0; first < events; first += BATCH) {
    yield Array.from({ length: Math.min(BATCH, events - first) }, (_, offset) => payloadAt(first + offset));
  }
}

function repeating(file: string): (n: number) => Payload {
  const orders = readFileSync(file, 'utf8')
    .split('\n')
    .filter((line) => line.trim() !== '')
    .map((line) => JSON.parse(line.trim()) as { type?: string; data?: Payload } | null);
  if (orders.length === 0 || !orders.every((order) => order?.type && order.data)) {
    throw new Error(`${file} must hold one {"type": ..., "data": ...} on each line, as the example shop imports.`);
  }
  return (n) => {
    const { type, data } = orders[n % orders.length]!;
    return { ...data!, type, n, orderId: `${data!.orderId}-${n}` };
  };
}
