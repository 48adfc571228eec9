// A namespace as plain JSON, which any version of Redis or Valkey can load unless XNACK has released entries in it.
import type { Redis } from 'ioredis';

interface Stream {
  entries: Record<string, Record<string, string>>;
  lastId: string;
  entriesAdded: number;
  maxDeletedId: string;
  groups: {
    name: string;
    lastDeliveredId: string;
    entriesRead: number | null;
    consumers: string[];
    pending: { id: string; consumer: string; deliveredAt: number; deliveries: number }[];
  }[];
}

interface Contents {
  string: string;
  hash: Record<string, string>;
  list: string[];
  set: string[];
  zset: Record<string, string>;
  stream: Stream;
}

type Type = keyof Contents;
export type Image = Record<string, { [T in Type]: { type: T; ttlMs?: number; value: Contents[T] } }[Type]>;

function paired(flat: any[]): Record<string, any> {
  return Object.fromEntries(flat.flatMap((name, index) => (index % 2 ? [] : [[name, flat[index + 1]]])));
}

function toStream(reply: any[]): Stream {
  const info = paired(reply);
  return {
    entries: Object.fromEntries(info.entries.map(([id, fields]) => [id, paired(fields)])),
    lastId: info['last-generated-id'],
    entriesAdded: info['entries-added'],
    maxDeletedId: info['max-deleted-entry-id'],
    groups: info.groups.map(paired).map((group) => ({
      name: group.name,
      lastDeliveredId: group['last-delivered-id'],
      entriesRead: group['entries-read'],
      consumers: group.consumers.map((consumer) => paired(consumer).name),
      pending: group.pending.map(([id, consumer, deliveredAt, deliveries]) => ({
        id,
        consumer,
        deliveredAt,
        deliveries,
      })),
    })),
  };
}

// One script, so that the image is of one moment.
const READ_ALL = `
  local reads = {
    string = { 'GET' }, hash = { 'HGETALL' }, set = { 'SMEMBERS' },
    list = { 'LRANGE', 0, -1 }, zset = { 'ZRANGE', 0, -1, 'WITHSCORES' },
  }
  local found = {}
  for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
    local type = redis.call('TYPE', key).ok
    local value = type == 'stream' and redis.call('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0)
      or redis.call(reads[type][1], key, unpack(reads[type], 2))
    table.insert(found, { key, type, redis.call('PTTL', key), value })
  end
  return found`;

export async function capture(redis: Redis, namespace: string): Promise<Image> {
  const found = (await redis.eval(READ_ALL, 0, `${namespace}:*`)) as [string, Type, number, any][];
  const readers = { hash: paired, zset: paired, stream: toStream };
  return Object.fromEntries(
    found
      .toSorted(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, type, ttlMs, reply]) => [
        key,
        { type, ...(ttlMs > 0 && { ttlMs }), value: readers[type]?.(reply) ?? reply },
      ]),
  );
}

export async function restore(redis: Redis, image: Image): Promise<void> {
  for (const [key, { type, ttlMs, value }] of Object.entries(image)) {
    if (type === 'string') await redis.set(key, value);
    if (type === 'hash') await redis.hset(key, value);
    if (type === 'list') await redis.rpush(key, ...value);
    if (type === 'set') await redis.sadd(key, value);
    if (type === 'zset') await redis.zadd(key, ...Object.entries(value).flatMap(([member, score]) => [score, member]));
    if (type === 'stream') await restoreStream(redis, key, value);
    if (ttlMs) await redis.pexpire(key, ttlMs);
  }
}

async function restoreStream(redis: Redis, key: string, stream: Stream): Promise<void> {
  // Makes the stream even if it is empty.
  await redis.xadd(key, 'MAXLEN', 0, '0-1', 'none', '');
  for (const [id, fields] of Object.entries(stream.entries))
    await redis.xadd(key, id, ...Object.entries(fields).flat());
  await redis.call(
    'XSETID',
    key,
    stream.lastId,
    'ENTRIESADDED',
    stream.entriesAdded,
    'MAXDELETEDID',
    stream.maxDeletedId,
  );
  for (const { name, lastDeliveredId, entriesRead, consumers, pending } of stream.groups) {
    await redis.call('XGROUP', 'CREATE', key, name, lastDeliveredId, 'ENTRIESREAD', entriesRead ?? -1);
    for (const consumer of consumers) await redis.call('XGROUP', 'CREATECONSUMER', key, name, consumer);
    for (const { id, consumer, deliveredAt, deliveries } of pending) {
      await redis.call(
        'XCLAIM',
        key,
        name,
        consumer || 'nobody',
        0,
        id,
        'TIME',
        deliveredAt,
        'RETRYCOUNT',
        deliveries,
        'FORCE',
        'JUSTID',
      );
      // Only XNACK leaves an entry without an owner.
      if (!consumer) await redis.call('XNACK', key, name, 'FAIL', 'IDS', 1, id);
    }
  }
}
