import type { PoolClient } from 'pg';
import { ignore, realClock, Watchers } from '../../core/src/internal.js';
import type { Connections } from './connections.js';

const RETRY_MS = 500;

interface Watcher {
  readonly wake: () => void;
  readonly setListening: (isListening: boolean) => void;
}

/** `unable`: a pooler is in between, so waiters poll. */
type State =
  | { readonly name: 'idle' | 'connecting' | 'unable' | 'closed' }
  | { readonly name: 'listening'; readonly client: PoolClient };

/** One connection that hears of every key. It is made when someone first waits. */
export class Listener {
  private state: State = { name: 'idle' };
  private readonly watchers = new Watchers<Watcher>();

  constructor(
    private readonly connections: Connections,
    private readonly channel: string,
    /** How often to ask whether the connection still works, while someone waits. */
    private readonly checkMs: number,
    private readonly onPooler: () => void,
  ) {}

  watch(key: string, watcher: Watcher): () => void {
    const stop = this.watchers.add(key, watcher);
    if (this.state.name !== 'listening') watcher.setListening(false);
    this.connectIfNeeded();
    return stop;
  }

  close(): void {
    this.setState({ name: 'closed' });
  }

  private connectIfNeeded(): void {
    if (this.state.name !== 'idle' || this.watchers.isEmpty) return;
    this.state = { name: 'connecting' };
    this.connect().catch(() => this.after(RETRY_MS, () => this.restart('connecting')));
  }

  private async connect(): Promise<void> {
    const { client, isDirect } = await this.connections.take();
    try {
      if (isDirect) await client.query(`LISTEN "${this.channel}"`);
    } catch (error) {
      client.release(true);
      throw error;
    }
    if (this.state.name !== 'connecting') return client.release(true);
    if (!isDirect) {
      client.release();
      this.setState({ name: 'unable' });
      return this.onPooler();
    }
    client.on('notification', ({ payload = '' }) => {
      for (const { wake } of this.watchers.of(payload)) wake();
    });
    const state = { name: 'listening', client } as const;
    const onLoss = (): unknown => this.state === state && this.restart('listening');
    const check = (): void => {
      if (this.state !== state) return;
      const answered = this.watchers.isEmpty ? Promise.resolve() : client.query('SELECT 1');
      answered.then(() => this.after(this.checkMs, check), onLoss).catch(ignore);
    };
    client.on('error', onLoss);
    this.setState(state);
    this.after(this.checkMs, check);
  }

  private restart(from: State['name']): void {
    if (this.state.name !== from) return;
    this.setState({ name: 'idle' });
    this.connectIfNeeded();
  }

  private setState(state: State): void {
    const former = this.state;
    this.state = state;
    if (former.name === 'listening') former.client.release(true);
    if (former.name !== 'listening' && state.name !== 'listening') return;
    for (const { setListening } of this.watchers.of()) setListening(state.name === 'listening');
  }

  private after(ms: number, callback: () => void): void {
    realClock.setTimeout(callback, ms).unref();
  }
}
