import { OrderedSet } from '@js-sdsl/ordered-set';

/** A set of strings in the order of their UTF-8 bytes. A range includes `from` and excludes `to`. */
export class SortedTexts {
  /** One character for each byte, since JavaScript's own order is that of UTF-16. */
  private readonly set = new OrderedSet<string>([], undefined, true);

  add(text: string): void {
    this.set.insert(bytesOf(text));
  }

  delete(text: string): void {
    this.set.eraseElementByKey(bytesOf(text));
  }

  count(from: string, to: string): number {
    return Math.max(0, this.countBefore(to) - this.countBefore(from));
  }

  *ascending(from: string, to?: string): Generator<string> {
    const end = to === undefined ? undefined : bytesOf(to);
    for (const place = this.set.lowerBound(bytesOf(from)); place.isAccessible(); place.next()) {
      if (end !== undefined && place.pointer >= end) return;
      yield textOf(place.pointer);
    }
  }

  *descending(from: string, to: string): Generator<string> {
    const [start, first] = [bytesOf(from), this.set.begin()];
    for (const place = this.set.lowerBound(bytesOf(to)); !place.equals(first) && place.pre().pointer >= start;)
      yield textOf(place.pointer);
  }

  private countBefore(text: string): number {
    const place = this.set.lowerBound(bytesOf(text));
    return place.isAccessible() ? place.index : this.set.size();
  }
}

function bytesOf(text: string): string {
  return Buffer.from(text).toString('latin1');
}

function textOf(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}
