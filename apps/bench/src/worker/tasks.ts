import { writeFile } from 'node:fs/promises';
import { Session as Inspector } from 'node:inspector/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Client, Connect, Settings } from './client.js';
import { commandsSent, workConnection, type Connection } from './connections.js';
import { runConvoy, type Convoy, type ConvoyTally } from './convoy.js';
import * as crowds from './crowds.js';
import { hold, queue, type Finish } from './hand-over.js';
import * as load from './load.js';

type Counted<Tally> = Promise<Tally & { commands: number }>;

/** What the coordinator can ask of a worker. The Java worker has the first four tasks. */
export class Tasks {
  #session: { client: Client; settings: Settings } | undefined;
  #finish: Finish | undefined;
  readonly #inspector = new Inspector();
  readonly #open: Connect;

  constructor(open: Connect) {
    this.#open = open;
  }

  /** Keeps the client that it has, unless the settings differ. */
  async connect(settings: Settings): Promise<void> {
    if (isDeepStrictEqual(settings, this.#session?.settings)) return;
    await this.close();
    this.#session = { client: await this.#open(settings), settings };
  }

  async close(): Promise<void> {
    await this.#session?.client.close();
    this.#session = undefined;
  }

  distinct(input: load.DistinctLoad): Counted<load.Tally> {
    return counted(() => load.runDistinct(this.#client, input));
  }

  async hot(input: load.HotLoad): Counted<load.HotTally> {
    const redis = await this.#redis();
    const tally = await counted(() => load.runHot(this.#client, input, redis));
    if (this.#client.stranding) await this.close();
    return tally;
  }

  async hold({ name }: { name: string }): Promise<void> {
    this.#finish = await hold(this.#client, name);
  }

  async queue({ name }: { name: string }): Promise<void> {
    this.#finish = await queue(this.#client, name);
  }

  finishHandOver({ afterMs }: { afterMs: number }): Promise<number> {
    return this.#finish!(afterMs);
  }

  async keepHolds(upkeep: crowds.Upkeep): ReturnType<typeof crowds.keepHolds> {
    return crowds.keepHolds(this.#client, upkeep, await this.#redis());
  }

  async outlastLeases(crowd: crowds.LastingCrowd): ReturnType<typeof crowds.outlastLeases> {
    return crowds.outlastLeases(this.#client, crowd, await this.#redis());
  }

  weighBareCalls(crowd: crowds.Crowd): Promise<number> {
    return crowds.weighBareCalls(crowd);
  }

  weighHolds(crowd: crowds.Crowd): ReturnType<typeof crowds.weighHolds> {
    return crowds.weighHolds(this.#client, crowd);
  }

  weighWaiters(crowd: crowds.Crowd): ReturnType<typeof crowds.weighWaiters> {
    return crowds.weighWaiters(this.#client, crowd);
  }

  passThrough(crowd: crowds.Crowd & { callers: number }): Promise<number> {
    return crowds.passThrough(this.#client, crowd);
  }

  convoy(input: Convoy): Promise<ConvoyTally> {
    return runConvoy(this.#client, input);
  }

  async startProfile({ intervalMicros }: { intervalMicros: number }): Promise<void> {
    this.#inspector.connect();
    await this.#inspector.post('Profiler.enable');
    await this.#inspector.post('Profiler.setSamplingInterval', { interval: intervalMicros });
    await this.#inspector.post('Profiler.start');
  }

  async saveProfile({ path }: { path: string }): Promise<void> {
    const { profile } = await this.#inspector.post('Profiler.stop');
    await writeFile(path, JSON.stringify(profile));
  }

  get #client(): Client {
    return this.#session!.client;
  }

  #redis(): Promise<Connection> {
    return workConnection(this.#session!.settings.directAddress);
  }
}

async function counted<Tally>(run: () => Promise<Tally>): Counted<Tally> {
  const before = commandsSent();
  const tally = await run();
  return { ...tally, commands: commandsSent() - before };
}
