// Three replicas run jobs and elect a leader, while they are restarted and killed.
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../support/redis-server.js';
import { until } from '../../support/until.js';
import { type Fate, fatesOf, overlappingRuns, overlappingTerms } from '../fleet/audit.js';
import { runsEndedWhileClosing } from '../fleet/audit.js';
import { Fleet } from '../fleet/fleet.js';
import { durationOf, type JobSpec } from '../fleet/protocol.js';
import type { Check } from './check.js';

/** Milliseconds from each fault to its remedy. */
interface Recoveries {
  readonly redone: number[];
  readonly leaderClosed: number[];
  readonly leaderKilled: number[];
}

/** They must miss no tick, so no kill may strike while they run. */
const QUICK_JOBS = ['quick', 'interval'];
/** The clocks are wrong on purpose, and the checks count the dropped ticks and the lost runs. */
const EXPECTED_LINE = /This machine's clock is|was dropped|has dropped|was lost in attempt/;
const when = { cron: '* * * * * *' };
/** Seven of them, so that a job that skips ticks still meets each. */
const durationsMs = [0, 3000, 300, 990, 1010, 50, 2000];

function jobsWith(watchdogTimeout: number): JobSpec[] {
  return [
    { name: 'quick', when, watchdogTimeout },
    { name: 'interval', when: { period: 1000 }, watchdogTimeout },
    { name: 'skip', when, watchdogTimeout, durationsMs },
    { name: 'queue', when, watchdogTimeout, durationsMs, overlap: 'queue' },
    { name: 'allow', when, watchdogTimeout, durationsMs, overlap: 'allow' },
    { name: 'redo', when, watchdogTimeout, attempts: 2 },
  ];
}

/** Restarts the replica that has just begun a long run, once for each job that has long runs. */
async function restartInRuns(fleet: Fleet, jobs: readonly JobSpec[]): Promise<void> {
  for (const job of jobs.filter((it) => it.durationsMs)) {
    const { pid } = await fleet.nextRun(job.name, ({ tick }) => durationOf(job, tick) >= 990);
    await fleet.close(pid);
    await fleet.replace(pid);
  }
}

/** A kill in a run, a leader's restart, its death, and a rolling restart. */
async function strike(fleet: Fleet, recoveries: Recoveries): Promise<void> {
  const nextLeader = () => fleet.next(({ type }) => type === 'elected');

  const hung = await fleet.hangRun('redo');
  await fleet.betweenRuns(...QUICK_JOBS);
  const redone = fleet.nextRun('redo', ({ tick }) => tick === hung.tick);
  const killedAt = await fleet.kill(hung.pid);
  recoveries.redone.push((await redone).at - killedAt);
  await fleet.replace(hung.pid);

  for (const fault of ['leaderClosed', 'leaderKilled'] as const) {
    const leader = await fleet.leader();
    // So that faults meet every phase of the tick, and of the leader's renewals.
    await sleep(1000 + Math.random() * 3000);
    if (fault === 'leaderKilled') await fleet.betweenRuns(...QUICK_JOBS);
    const elected = nextLeader();
    const at = await (fault === 'leaderKilled' ? fleet.kill(leader) : fleet.close(leader));
    recoveries[fault].push((await elected).at - at);
    await fleet.replace(leader);
  }

  for (const pid of fleet.pids) {
    await fleet.close(pid);
    await fleet.replace(pid);
  }
}

function checkJob(fleet: Fleet, job: JobSpec, first: number, last: number): Check {
  const fates = [...fatesOf(fleet.history, job.name, first, last)];
  const ticksThat = (fate: Fate) => fates.filter((it) => it[1] === fate).map(([tick]) => tick);
  const [finished, dropped, lost] = [
    ticksThat('finished'),
    ticksThat('dropped'),
    ticksThat('lost'),
  ];
  const wrong = ticksThat('wrong');
  const overlaps = job.overlap === 'allow' ? 0 : overlappingRuns(fleet.history, job.name);
  const mayDrop = job.overlap !== 'allow' && !QUICK_JOBS.includes(job.name);
  const mayLose = job.durationsMs !== undefined;

  const facts = [
    `${finished.length} finished`,
    `${dropped.length} reported as dropped`,
    `${lost.length} reported as lost`,
    `${wrong.length} wrong`,
  ];
  if (job.overlap !== 'allow') facts.push(`${overlaps} overlapping`);
  const details = wrong.slice(0, 5).map((tick) => `\n         ${storyOf(fleet, job, tick)}`);
  return {
    text: `Job "${job.name}": ${facts.join(', ')}${details.join('')}`,
    holds:
      finished.length > 0 &&
      wrong.length + overlaps === 0 &&
      (mayDrop || dropped.length === 0) &&
      (mayLose || lost.length === 0),
  };
}

function storyOf({ history }: Fleet, { name }: JobSpec, tick: number): string {
  const entries = history.filter((it) => 'job' in it && it.job === name && it.tick === tick);
  const story = entries.map(({ type, pid }) => `${type} (pid ${pid})`).join(', ');
  return `${new Date(tick).toISOString()}: ${story || 'neither run nor reported'}`;
}

function checkTimes(what: string, times: readonly number[], limitMs: number): Check {
  const sorted = times.toSorted((a, b) => a - b).map((ms) => Math.round(ms * 10) / 10);
  const [median, longest] = [sorted[sorted.length >> 1]!, sorted.at(-1)!];
  return {
    text: `${what}: median ${median} ms, longest ${longest} ms of ${times.length} (limit ${limitMs} ms)`,
    holds: longest < limitMs,
  };
}

export async function longRun(ticks: number, leaseMs: number): Promise<Check[]> {
  console.log(
    `${ticks} ticks of 1 s on three replicas, clocks 5 s apart, leases of ${leaseMs} ms.`,
  );

  const jobs = jobsWith(leaseMs);
  const { url } = await startRedis();
  const fleet = await new Fleet({ redis: url, jobs, leaderLeaseMs: leaseMs }).start();
  const recoveries: Recoveries = { redone: [], leaderClosed: [], leaderKilled: [] };
  const first = (await fleet.nextRun('quick')).tick + 1000;
  const last = first + (ticks - 1) * 1000;
  try {
    do {
      await restartInRuns(fleet, jobs);
      await strike(fleet, recoveries);
    } while (Date.now() < last + 1000);
    // A lost run is reported only when its lease has ended. The checks name any tick that never is.
    const isOver = ({ name }: JobSpec) =>
      ![...fatesOf(fleet.history, name, first, last).values()].includes('wrong');
    await until(() => jobs.every(isOver), { timeout: leaseMs + 10_000, interval: 500 }).catch(
      () => {},
    );
  } finally {
    await fleet.stop();
    const logged = fleet.output.filter((line) => !EXPECTED_LINE.test(line));
    if (logged.length > 0) console.log(['The replicas logged:', ...logged].join('\n'));
  }

  const twoLeaders = overlappingTerms(fleet.history);
  const endedLate = runsEndedWhileClosing(fleet.history);
  console.log(`${fleet.count('closing')} restarts and ${fleet.count('killed')} kills.`);
  return [
    ...jobs.map((job) => checkJob(fleet, job, first, last)),
    { text: `${endedLate} runs finished while their replica was closing`, holds: endedLate > 0 },
    {
      text: `Leaders: ${fleet.count('elected')} terms, ${twoLeaders} overlapping`,
      holds: !twoLeaders,
    },
    checkTimes('A killed run is redone', recoveries.redone, leaseMs + 1000),
    checkTimes('A closing leader is replaced', recoveries.leaderClosed, 100),
    checkTimes('A killed leader is replaced', recoveries.leaderKilled, leaseMs + 200),
  ];
}
