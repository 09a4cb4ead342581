import type { LockHolder, LockInspection, LockParty } from '../../core/src/index.js';
import { LEADER_KEY_PREFIX, printable } from '../../core/src/internal.js';

export function complain(message: string): void {
  console.error(`rlock: ${printable(message)}`);
}

export function asJson(value: unknown): string {
  return printable(JSON.stringify(value));
}

export function holdersTable(locks: readonly LockInspection[]): string {
  const header = ['NAME', 'KIND', 'HOLDER', 'METHOD', 'AGE', 'HOLDS', 'LEASE', 'TOKEN', 'WAITING'];
  const rows = locks.flatMap((lock) =>
    lock.holders.map((holder) => [...holderCells(lock, holder), String(lock.waiters.length)]),
  );
  return table([header, ...rows]);
}

export function details(lock: LockInspection): string {
  const waiters = lock.waiters.map((waiter) => printable(partyText(waiter)));
  return [
    lock.holders.length > 0 ? holdersTable([lock]) : `Nobody holds ${asJson(lock.name)}.`,
    ...(waiters.length > 0 ? [`Waiting, next first: ${waiters.join(', ')}`] : []),
    ...(lock.listeners > 0 ? [`Connections listening for its release: ${lock.listeners}`] : []),
  ].join('\n');
}

/** An election is stored as a fenced lock, so only its name tells it apart. */
export function isElection({ name }: LockInspection): boolean {
  return name.startsWith(LEADER_KEY_PREFIX);
}

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : 1;
}

function kindText(lock: LockInspection, { kind }: LockHolder): string {
  if (isElection(lock)) return 'leader';
  return lock.limit === undefined ? kind : `${kind} ${lock.holders.length}/${lock.limit}`;
}

function holderCells(lock: LockInspection, holder: LockHolder): string[] {
  const { name, label, ageMs, holdCount, remainingLeaseMs, fencingToken } = holder;
  return [
    name,
    kindText(lock, holder),
    partyText(holder),
    label ?? '-',
    ageMs === undefined ? '-' : durationText(ageMs),
    String(holdCount),
    remainingLeaseMs === -1 ? 'no expiry' : durationText(remainingLeaseMs),
    String(fencingToken ?? '-'),
  ];
}

export function partyText({ owner, host, pid, detached }: LockParty): string {
  if (detached) return 'ticket (detached)';
  return host === undefined ? owner : `${host} pid ${pid}`;
}

export function durationText(ms: number): string {
  if (ms < 1000) return `${ms}ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)}s`;
  return ms < 7_200_000 ? `${Math.floor(ms / 60_000)}m` : `${(ms / 3_600_000).toFixed(1)}h`;
}

export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells)
    row.forEach((it, i) => (widths[i] = Math.max(widths[i] ?? 0, it.length)));
  const lines = cells.map((row) => row.map((it, i) => it.padEnd(widths[i]!)).join('  '));
  return lines.map((line) => line.trimEnd()).join('\n');
}
