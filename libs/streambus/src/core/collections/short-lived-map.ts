const MIN_DELETES = 1_000;

/**
 * A map for entries that come and go by the thousand. Once V8 has moved a `Map` to its old generation, every table that
 * the map outgrows goes there too, and keeps its entries alive until a full collection. So this class replaces its
 * `Map` after about a thousand deletes.
 */
export class ShortLivedMap<Key, Value = undefined> {
  private map = new Map<Key, Value>();
  private deletes = 0;

  get size(): number {
    return this.map.size;
  }

  get(key: Key): Value | undefined {
    return this.map.get(key);
  }

  set(key: Key, value: Value): void {
    this.map.set(key, value);
  }

  delete(key: Key): void {
    this.map.delete(key);
    if (++this.deletes < MIN_DELETES + this.map.size) return;
    this.map = new Map(this.map);
    this.deletes = 0;
  }

  /** In the order in which they were set. A loop over them may miss changes that it makes. */
  keys(): Iterable<Key> {
    return this.map.keys();
  }

  values(): Iterable<Value> {
    return this.map.values();
  }
}
