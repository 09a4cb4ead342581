/** Objects by name. Each stays for as long as it is kept, or anything else refers to it. */
export class WeakRegistry<T extends object> {
  private readonly byName = new Map<string, WeakRef<T>>();
  private readonly kept = new Set<T>();
  private readonly freed = new FinalizationRegistry<string>((name) => {
    if (!this.get(name)) this.byName.delete(name);
  });

  get(name: string): T | undefined {
    return this.byName.get(name)?.deref();
  }

  set(name: string, value: T, isKept: boolean): void {
    if (isKept) this.kept.add(value);
    else this.kept.delete(value);
    if (this.get(name) === value) return;
    this.byName.set(name, new WeakRef(value));
    this.freed.register(value, name);
  }
}
