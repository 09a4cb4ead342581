/// <reference types="node" />
import type { ChildProcess, SpawnOptions } from 'node:child_process';

/** Signals `child` when this process ends, however it ends, even by SIGKILL. */
export function killOnExit(child: ChildProcess, signal?: NodeJS.Signals): void;

/** Removes `folder` when this process ends, unless the returned function is called first. */
export function removeOnExit(folder: string): () => void;

/** Starts a server that cannot outlive this process, and waits until its log matches `ready`. */
export function startServer(
  program: string,
  args: readonly string[],
  options: SpawnOptions & { ready: RegExp; stopSignal?: NodeJS.Signals },
): Promise<{ child: ChildProcess; stop(): Promise<void>; log(): string }>;

/** A loopback port on which nothing listens just now. */
export function freePort(): Promise<number>;

/** Calls `start` with a free port, and again with another if someone else took it first. */
export function onFreePort<T>(start: (port: number) => Promise<T>): Promise<T>;
