// Measures very many crons that are due together, beside a leader. It asserts nothing.
// Run it with `npx tsx test/schedule/ticks/crowd.ts [jobs]`.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { type LeaderTerm, LockModule, WhileLeader } from 'nestjs-rlock';
import { currentJob, DistributedCron } from 'nestjs-rlock/schedule';
import { stopEverything } from '../../support/cleanup.js';
import { aborted, range } from '../../support/promises.js';
import { startRedis } from '../../support/redis-server.js';
import { until } from '../../support/until.js';

const JOBS = Number(process.argv[2] ?? 10_000);
const PERIOD_MS = 10_000;
const ROUNDS = 3;
/** For each tick, how late each of its runs began. */
const lateness = new Map<number, number[]>();
const warnings: string[] = [];
const terms: LeaderTerm[] = [];

class Crowd {
  @WhileLeader('crowd', { watchdogTimeout: '3s' })
  async lead(term: LeaderTerm) {
    terms.push(term);
    await aborted(term.signal);
  }
}

for (const name of range(JOBS).map((id) => `job${id}`)) {
  const value = async () => {
    const tick = currentJob()!.tick.getTime();
    if (!lateness.has(tick)) lateness.set(tick, []);
    lateness.get(tick)!.push(Date.now() - tick);
  };
  const decorate = DistributedCron('*/10 * * * * *', { name, timeZone: 'Europe/Paris' });
  Object.defineProperty(Crowd.prototype, name, { value, configurable: true });
  decorate(Crowd.prototype, name, { value });
}

/** The longest gap between two turns of the event loop, until `end`. */
async function longestStallUntil(end: number): Promise<number> {
  let [longest, last] = [0, performance.now()];
  const timer = setInterval(() => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  }, 1);
  await until(() => Date.now() >= end, { timeout: 2 * PERIOD_MS, interval: 100 });
  clearInterval(timer);
  return Math.round(longest);
}

const logger = { warn: (message: string) => void warnings.push(message) };
const { url: redis } = await startRedis();
@Module({
  imports: [LockModule.forRoot({ redis, logger }), ScheduleModule.forRoot()],
  providers: [Crowd],
})
class AppModule {}

const bootedAt = performance.now();
const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
console.log(`${JOBS} jobs. The app started in ${Math.round(performance.now() - bootedAt)} ms.`);
const first = Math.ceil((Date.now() + 3000) / PERIOD_MS) * PERIOD_MS;
console.log(`Until the first tick: longest stall ${await longestStallUntil(first - 500)} ms`);
for (const tick of range(ROUNDS).map((round) => first + round * PERIOD_MS)) {
  const stallMs = await longestStallUntil(tick + PERIOD_MS - 500);
  const late = lateness.get(tick) ?? [];
  console.log(
    `A tick: longest stall ${stallMs} ms, ${JOBS - late.length} runs lost, the last began after ${late.at(-1)} ms`,
  );
}
const lostTerms = terms.filter(({ signal }) => signal.aborted).length;
console.log(`${lostTerms} of ${terms.length} terms lost, ${warnings.length} lines logged`);
for (const line of warnings.slice(0, 3)) console.log(line);
await app.close();
await stopEverything();
