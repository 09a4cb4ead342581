/** A first-in, first-out queue. An array's `shift` takes linear time once it is large. */
export class Fifo<Item> {
  /** In reverse order, so that its last item is the first to go. */
  private older: Item[] = [];
  private newer: Item[] = [];

  get isEmpty(): boolean {
    return this.older.length + this.newer.length === 0;
  }

  add(item: Item): void {
    this.newer.push(item);
  }

  take(): Item | undefined {
    if (this.older.length === 0) [this.older, this.newer] = [this.newer.toReversed(), []];
    return this.older.pop();
  }
}
