/** An unordered collection of work in progress. Unlike a `Set`, it never hashes or rebuilds a table. */
export class SlotList<Member extends object> {
  private readonly members: (Member | undefined)[] = [];
  private readonly free: number[] = [];

  get all(): Member[] {
    return this.members.filter((member) => member !== undefined);
  }

  /** Returns the slot to pass to `remove`. */
  add(member: Member): number {
    const place = this.free.pop() ?? this.members.length;
    this.members[place] = member;
    return place;
  }

  remove(place: number): void {
    this.members[place] = undefined;
    this.free.push(place);
  }
}
