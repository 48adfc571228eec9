/** What is under way now. Unlike a `Set`, it neither hashes nor rebuilds a table as members come and go. */
export class SlotList<Member extends object> {
  private readonly members: (Member | undefined)[] = [];
  private readonly free: number[] = [];

  get all(): Member[] {
    return this.members.filter((member) => member !== undefined);
  }

  /** Gives the place by which to remove it. */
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
