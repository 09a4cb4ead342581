import type { JobInspection, JobRunner } from '../../core/src/index.js';
import { JOB_KEY_PREFIX } from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import { EXIT } from './exit-codes.js';
import { asJson, byName, durationText, partyText, table } from './output.js';
import type { Session } from './session.js';

const HEADER = ['JOB', 'LAST TICK', 'LAST RUN', 'OUTCOME', 'DURATION', 'HOST', 'RUNNING NOW'];

export async function jobs(session: Session, { name, json }: Invocation): Promise<number> {
  const found = new Map<string, JobInspection>();
  for await (const keys of session.scan(JOB_KEY_PREFIX + name)) {
    const names = keys.map((key) => key.slice(JOB_KEY_PREFIX.length)).filter((it) => it.trim());
    const inspections = await Promise.all(names.map((it) => session.locks.getJob(it).inspect()));
    for (const job of inspections) found.set(job.name, job);
  }
  const sorted = [...found.values()].sort(byName);
  if (json) console.log(asJson(sorted));
  else console.log(sorted.length > 0 ? table([HEADER, ...sorted.map(cells)]) : 'No jobs found.');
  return EXIT.done;
}

function cells({ name, lastTick, lastRun, running }: JobInspection): string[] {
  const ended = lastRun
    ? [
        timeText(lastRun.tick),
        lastRun.outcome + attemptText(lastRun),
        durationText(lastRun.durationMs),
        partyText(lastRun),
      ]
    : ['-', '-', '-', '-'];
  const runners = running.map(
    (run) => `${partyText(run)} for ${durationText(run.durationMs)}${attemptText(run)}`,
  );
  return [name, lastTick ? timeText(lastTick) : '-', ...ended, runners.join(', ') || '-'];
}

function attemptText({ attempt }: JobRunner): string {
  return attempt > 1 ? ` (attempt ${attempt})` : '';
}

function timeText(time: Date): string {
  return time.toISOString().replace('.000Z', 'Z');
}
