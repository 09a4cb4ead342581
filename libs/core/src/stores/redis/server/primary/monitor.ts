import { realClock } from '../../../../time/clock.js';
import type { Link } from '../link.js';
import { type Answer, ask, isFinal } from '../questions.js';
import type { Socket } from '../driver/watched-command.js';
import type { DataLossWatch } from './data-loss.js';
import { parseInfo, type ServerInfo } from './info.js';
import type { Standing } from './look-up.js';
import { ReplicaSet } from './replica-set.js';

/** A write that finds the last reading older than this takes the next one along. */
const MAX_AGE_MS = 1000;
/** How often an idle client looks at a server that has no replicas and evicts nothing. */
const IDLE_READ_MS = 10_000;
/** Where there are replicas, one that has just joined must be counted before it can be promoted. */
const MAX_REPLICATED_AGE_MS = 250;
/** The list of replicas outlives a day's gap between runs, and comes back soon after a flush. */
const RECORD_LIFE_MS = 25 * 3_600_000;
const RECORD_EVERY_MS = 60_000;

/** Whether INFO describes the one server that gets our scripts. Not so behind a sharding proxy. */
export type Visibility = 'unknown' | 'visible' | 'hidden';

/** What a monitor needs of its primary. */
export interface Monitored {
  link(): Link;
  visibility(): Visibility;
  /** Where clients share the list of this server's replicas. Nothing if no key of ours is on it. */
  recordKey(): string | undefined;
  lookUp(runId: string | undefined): Promise<Standing>;
  onReading(info: ServerInfo, socket: Socket): void;
  /** There is a new reading, or fewer replicas are required. */
  onChange(info: ServerInfo | undefined): void;
  onDataLoss(): void;
  /** The connection leads to another server than at the last reading. */
  onNewServer(): void;
  /** A new connection would lead to another server than this one does. */
  onReplaced(): void;
  /** `wasBlocked`: one of the app's own commands stood before it, and may block on purpose. */
  onUnanswered(wasBlocked: boolean): void;
}

/** `info` is missing if the server refuses INFO. */
interface Reading {
  readonly socket: Socket;
  readonly time: number;
  readonly info: ServerInfo | undefined;
}

/** Reads INFO on the connection that carries the scripts, and keeps what follows from it. */
export class Monitor {
  replicas = new ReplicaSet([], 0);
  private reading: Reading | undefined;
  /** A write has found the reading too old, so replies are held back until the next. */
  private isStale = false;
  private request: Promise<void> | undefined;
  private isLookingUp = false;
  private record = { text: '', time: -Infinity };

  constructor(
    private readonly primary: Monitored,
    private readonly losses: DataLossWatch,
    private readonly timeoutMs: number,
    /** Not if the `replicas` option names a number. */
    private readonly followsReplicas: boolean,
  ) {}

  get info(): ServerInfo | undefined {
    return this.reading?.info;
  }

  get readAt(): number {
    return this.reading?.time ?? -Infinity;
  }

  /** Whether it knows all that it can of the server that has just answered on `socket`. */
  covers(socket: Socket): boolean {
    const isCurrent = this.reading?.socket === socket && !this.isStale;
    return isCurrent || this.primary.visibility() === 'hidden';
  }

  /** Whether the last reading on `socket`, however old, came from a replica. */
  sawReplicaOn(socket: Socket): boolean {
    return this.reading?.socket === socket && this.info?.isReplica === true;
  }

  /** Call it behind a write. If the reading is too old for that, the next travels with the write. */
  refreshIfStale(): void {
    const { reading } = this;
    const isCurrent = reading && reading.socket === this.primary.link().socket;
    if (isCurrent && (!reading.info || realClock.now() - reading.time < this.maxAgeMs)) return;
    this.isStale = true;
    void this.read();
  }

  /** Call it every second. */
  readIfDue(): void {
    const { reading, info } = this;
    const needsWatching = (this.followsReplicas && info?.isReplicated) || this.losses.mayEvict;
    if (needsWatching || !reading || realClock.now() - reading.time >= IDLE_READ_MS)
      void this.read();
  }

  /** Never rejects. */
  async read(): Promise<void> {
    const link = this.primary.link();
    const { socket } = link;
    const isRefused = this.reading?.socket === socket && !this.info;
    if (!socket || isRefused || this.primary.visibility() !== 'visible') return;
    return (this.request ??= this.ask(link, socket));
  }

  private async ask(link: Link, socket: Socket): Promise<void> {
    const wasBlocked = link.carriesOtherCommands;
    const needsRecord = this.followsReplicas && this.reading?.socket !== socket;
    const key = needsRecord ? this.primary.recordKey() : undefined;
    const [record, answer] = await Promise.all([
      key === undefined ? undefined : ask(link, 'get', [key], this.timeoutMs),
      ask(link, 'info', [], this.timeoutMs),
    ]);
    this.request = undefined;
    if (!answer.socket) return this.primary.onUnanswered(wasBlocked);
    // It was sent again after a reconnection, so the record may be missing or another server's.
    if (answer.socket !== socket) return this.read();
    if (!isFinal(answer)) return;
    this.accept(answer, record?.reply);
    this.primary.onChange(this.info);
  }

  private get maxAgeMs(): number {
    const isReplicated = this.followsReplicas && this.info?.isReplicated;
    return Math.min(isReplicated ? MAX_REPLICATED_AGE_MS : MAX_AGE_MS, this.losses.safeForMs);
  }

  private accept({ reply, socket }: Answer, record: unknown): void {
    const time = realClock.now();
    const former = this.reading;
    const info = typeof reply === 'string' ? parseInfo(reply) : undefined;
    this.reading = { socket: socket!, time, info };
    this.isStale = false;
    const isAnotherServer = !former?.info || former.info.runId !== info?.runId;
    if (isAnotherServer) this.replicas = new ReplicaSet(replicasIn(record, info?.runId), time);
    if (!info) return;

    const hasLostKeys = this.losses.update(info, time, former?.socket !== socket);
    if (former?.info && isAnotherServer) this.primary.onNewServer();
    else if (hasLostKeys) this.primary.onDataLoss();
    this.primary.onReading(info, socket!);
    if (!this.followsReplicas || info.isReplica) return;
    this.replicas.update(info, time);
    if (info.isReplicated) this.recordReplicas(info.runId, time);
    if (this.replicas.hasOverdue(time)) void this.endPause(info, time);
  }

  /** A client that starts during a failover cannot otherwise know that a replica has just gone. */
  private recordReplicas(runId: string | undefined, time: number): void {
    const text = [runId, ...this.replicas.addresses].join(' ');
    if (text === this.record.text && time < this.record.time + RECORD_EVERY_MS) return;
    this.record = { text, time };
    const key = this.primary.recordKey();
    const args = [text, 'PX', String(RECORD_LIFE_MS)];
    if (key !== undefined) void ask(this.primary.link(), 'set', [key, ...args], this.timeoutMs);
  }

  private async endPause({ runId }: ServerInfo, time: number): Promise<void> {
    if (this.isLookingUp) return;
    const { replicas } = this;
    this.isLookingUp = true;
    const standing = await this.primary.lookUp(runId);
    this.isLookingUp = false;
    if (replicas !== this.replicas) return;
    if (standing === 'replaced') this.primary.onReplaced();
    if (standing !== 'primary') return;
    replicas.stopWaitingForOverdue(time);
    this.recordReplicas(runId, time);
    this.primary.onChange(this.info);
  }
}

/** A promoted replica has its former primary's record, which does not apply to it. */
function replicasIn(record: unknown, runId: string | undefined): string[] {
  const [recordedFor, ...addresses] = typeof record === 'string' ? record.split(' ') : [];
  return recordedFor === runId ? addresses : [];
}
