/** Who watches each key of a store. */
export class Watchers<Watcher> {
  private readonly byKey = new Map<string, Set<{ readonly watcher: Watcher }>>();

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  /** Gives a function that removes it. */
  add(key: string, watcher: Watcher): () => void {
    const entry = { watcher };
    const entries = this.byKey.get(key) ?? new Set();
    this.byKey.set(key, entries.add(entry));
    return () => {
      if (entries.delete(entry) && entries.size === 0) this.byKey.delete(key);
    };
  }

  /** Those of one key, or of all. */
  of(key?: string): Watcher[] {
    const sets = key === undefined ? [...this.byKey.values()] : [this.byKey.get(key) ?? []];
    return sets.flatMap((entries) => Array.from(entries, ({ watcher }) => watcher));
  }
}
