import { CronTime } from 'cron';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { DistributedCron, type DistributedCronOptions } from 'nestjs-rlock/schedule';
import { cronTicks, intervalTicks, type Ticks } from '../../libs/schedule/src/ticks.js';

const ticksOf = (expression: string, zone: string) => cronTicks(new CronTime(expression, zone));

const DAY_MS = 86_400_000;

function define(expression: string, options?: DistributedCronOptions) {
  class Billing {
    @DistributedCron(expression, { name: 'settle', ...options })
    settle() {}
  }
  return Billing;
}

/** In winter, when London's clocks show UTC. */
function onMachineIn(zone: string): void {
  vi.stubEnv('TZ', zone);
  vi.useFakeTimers({ toFake: ['Date'], now: new Date('2025-01-15') });
  onTestFinished(() => void vi.useRealTimers().unstubAllEnvs());
}

/** The next ticks after `from`, in local time with their offsets. */
function next(ticks: Ticks, from: string, count: number): string[] {
  let time = Date.parse(from);
  return Array.from({ length: count }, () => {
    time = ticks.nextAfter(time)!;
    return ticks.dateAt(time).toFormat('MM-dd HH:mmZZ');
  });
}

// prettier-ignore
const CASES: [what: string, expression: string, zone: string, from: string, ticks: string[]][] = [
  ['a skipped time runs as the clocks jump', '30 2 * * *', 'Europe/Paris', '2025-03-29T00:00Z',
    ['03-29 02:30+01:00', '03-30 03:00+02:00', '03-31 02:30+02:00']],
  ['several skipped times run once', '0,30 2-3 * * *', 'Europe/Paris', '2025-03-30T00:00Z',
    ['03-30 03:00+02:00', '03-30 03:30+02:00', '03-31 02:00+02:00']],
  ['a repeated time runs once', '30 2 * * *', 'Europe/Paris', '2025-10-25T12:00Z',
    ['10-26 02:30+02:00', '10-27 02:30+01:00']],
  ['a repeated time runs once if only the last hour is left out', '30 0-22 * * *', 'Europe/Paris', '2025-10-26T00:00Z',
    ['10-26 02:30+02:00', '10-26 03:30+01:00']],
  ['a replica that starts in the repeated hour agrees', '30 2 * * *', 'Europe/Paris', '2025-10-26T01:10Z',
    ['10-27 02:30+01:00']],
  ['a repeated time is found from the winter before', '30 2 26 10 *', 'Europe/Paris', '2025-01-01T00:00Z',
    ['10-26 02:30+02:00', '10-26 02:30+01:00']],
  ['an hourly job follows real time in spring', '30 * * * *', 'America/New_York', '2025-03-09T06:00Z',
    ['03-09 01:30-05:00', '03-09 03:30-04:00']],
  ['an hourly job follows real time in autumn', '0 0-23/1 * * *', 'America/New_York', '2025-11-02T04:30Z',
    ['11-02 01:00-04:00', '11-02 01:00-05:00', '11-02 02:00-05:00']],
  ['spring in the south', '30 2 * * *', 'Australia/Sydney', '2025-10-04T00:00Z',
    ['10-05 03:00+11:00', '10-06 02:30+11:00']],
  ['autumn in the south', '30 2 * * *', 'Australia/Sydney', '2025-04-05T00:00Z',
    ['04-06 02:30+11:00', '04-07 02:30+10:00']],
  ['a change of half an hour', '15 2 * * *', 'Australia/Lord_Howe', '2025-10-04T00:00Z',
    ['10-05 02:30+11:00', '10-06 02:15+11:00']],
  ['a day without a midnight', '0 0 * * *', 'America/Santiago', '2025-09-06T12:00Z',
    ['09-07 01:00-03:00', '09-08 00:00-03:00']],
  ['a weekday by the local date', '0 1 * * mon', 'Asia/Kathmandu', '2025-06-01T12:00Z',
    ['06-02 01:00+05:45', '06-09 01:00+05:45']],
];

describe.each(['2025-01-15', '2025-07-15'])('asked on %s', (today) => {
  it.each(CASES)('%s', (_what, expression, zone, from, expected) => {
    vi.useFakeTimers({ toFake: ['Date'], now: new Date(today) });
    onTestFinished(() => void vi.useRealTimers());
    expect(next(ticksOf(expression, zone), from, expected.length)).toEqual(expected);
  });
});

it('gives the same ticks whenever a replica starts around a change', () => {
  const changes = fc.constantFrom(
    ['Europe/Paris', '2025-03-30T01:00Z'],
    ['Europe/Paris', '2025-10-26T01:00Z'],
    ['Australia/Lord_Howe', '2025-04-05T15:00Z'],
    ['America/Santiago', '2025-04-06T03:00Z'],
  );
  const expressions = fc.constantFrom('*/20 * * * *', '45 1,2,23 * * *', '*/20 0-3 * * *');
  const around = fc.integer({ min: -7_200_000, max: 7_200_000 });
  const property = fc.property(changes, expressions, around, ([zone, change], expression, ms) => {
    const ticks = ticksOf(expression, zone);
    const start = Date.parse(change) + ms;
    let tick = Date.parse(change) - 7_200_001;
    while (tick <= start) tick = ticks.nextAfter(tick)!;
    expect(ticks.nextAfter(start)).toBe(tick);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

it.each([
  [-90, '06-01 09:00-01:30'],
  ['120', '06-01 09:00+02:00'],
  [0, '06-01 09:00+00:00'],
  [330, '06-01 09:00+05:30'],
])('reads a utcOffset of %j minutes', (offset, expected) => {
  const ticks = cronTicks(new CronTime('0 9 * * *', null, offset as number));
  expect(next(ticks, '2025-06-01T00:00Z', 1)).toEqual([expected]);
});

it.each<[unknown, string]>([
  [2, "timeZone: 'UTC+2' for hours, or timeZone: 'UTC+0:02' for minutes"],
  ['-5', "timeZone: 'UTC-5' for hours, or timeZone: 'UTC-0:05' for minutes"],
  [5.5, 'whole number of minutes'],
  [7200, 'whole number of minutes'],
  ['+02:00', 'whole number of minutes'],
  ['', 'whole number of minutes'],
])('refuses a utcOffset of %j', (utcOffset, remedy) => {
  expect(() => define('0 9 * * *', { utcOffset: utcOffset as number })).toThrow(remedy);
});

it('takes the time zone that it suggests for a few minutes', () => {
  expect(next(ticksOf('0 9 * * *', 'UTC-0:05'), '2025-06-01T00:00Z', 1)).toEqual([
    '06-01 09:00-00:05',
  ]);
});

it('refuses a utcOffset that this version of cron reads otherwise', () => {
  // Up to 2.4.3, it drops the part of an hour.
  const sendAt = vi.spyOn(CronTime.prototype, 'sendAt').mockReturnValue({ offset: 300 } as never);
  onTestFinished(() => sendAt.mockRestore());
  expect(() => define('0 9 * * *', { utcOffset: 330 })).toThrow(
    "Write utcOffset: 300 for those times, or timeZone: 'UTC+5:30'",
  );
});

describe('with no time zone', () => {
  it.each([
    ['0 3 * * *', 'Asia/Tokyo'],
    ['* * * * 1', 'Asia/Tokyo'],
    ['0 0 29 2 *', 'Asia/Tokyo'],
    ['0 * * * *', 'Asia/Calcutta'],
    // These differ only in another season, at a change of the clocks, or in another year.
    ['0 3 * * *', 'Europe/London'],
    ['0 * * * *', 'Australia/Lord_Howe'],
    ['0 */2 * * *', 'Europe/Athens'],
    ['30 1 25-31 10 *', 'Europe/London'],
    ['0 12 27 3 *', 'Europe/London'],
  ])('%s is refused in %s, and the error says what to write', (expression, zone) => {
    onMachineIn(zone);
    const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
    const remedy = `Write timeZone: '${timeZone}' to keep this machine's times, or timeZone: 'UTC'`;
    expect(() => define(expression)).toThrow(remedy);
    expect(() => define(expression, { timeZone: 'local' })).toThrow(remedy);
    define(expression, { timeZone });
  });

  it('the error gives an offset for a system zone that has no name', () => {
    onMachineIn('JST-9');
    expect(() => define('0 3 * * *')).toThrow("Write timeZone: 'UTC+9'");
  });

  it.each([
    ['*/10 * * * * *', 'Asia/Kathmandu'],
    ['*/15 * * * *', 'Australia/Lord_Howe'],
    ['0 * * * *', 'Asia/Tokyo'],
    ['0 * * * *', 'Europe/Paris'],
    ['0 */3 * * *', 'Asia/Tokyo'],
    ['0 3 * 1 *', 'Europe/London'],
    ['0 3 * * 1', 'Atlantic/Reykjavik'],
    ['0 3 * * *', 'UTC'],
  ])('%s is accepted in %s, and is the schedule that it is in UTC', (source, zone) => {
    onMachineIn(zone);
    define(source);
    const inUtc = ticksOf(source, 'UTC');
    // The second is what `setTime` gets.
    for (const ticks of [cronTicks({ source }), cronTicks(new CronTime(source))]) {
      expect(ticks.description).toBe(inUtc.description);
      expect(ticks.nextAfter(Date.now())).toBe(inUtc.nextAfter(Date.now()));
    }
  });

  it('a date is accepted anywhere', () => {
    onMachineIn('Asia/Tokyo');
    const { description } = cronTicks({ source: new CronTime(new Date('2027-01-03')).source });
    expect(description).toBe('once at 2027-01-03T00:00:00.000Z');
  });
});

it.each([
  ['00 00 03 * * *', '0 3 * * *'],
  ['@weekdays', '0 0 * * 1-5'],
  ['0-59/10 0-58 0-22 1-30 JAN-nov 0-5', '*/10 0-58 0-22 1-30 1-11 0-5'],
  ['5/20 9,1,2,3 * * sat,7', '5-45/20 1-3,9 * * 0,6'],
])('describes %s as %s', (expression, text) => {
  expect(ticksOf(expression, 'Europe/Paris').description).toBe(`${text} in Europe/Paris`);
});

it('describes an offset and an interval', () => {
  expect(cronTicks({ source: '@daily', utcOffset: 330 }).description).toBe('0 0 * * * in UTC+5:30');
  expect(intervalTicks(30_000).description).toBe('every 30000 ms');
});

describe('any expression', () => {
  function field(lowest: number, highest: number) {
    const value = fc.integer({ min: lowest, max: highest });
    const range = fc.tuple(value, value).map((ends) => ends.sort((a, b) => a - b).join('-'));
    const stepped = fc
      .tuple(fc.oneof(fc.constant('*'), value, range), fc.integer({ min: 1, max: 12 }))
      .map((parts) => parts.join('/'));
    const list = fc.array(fc.oneof(value, range, stepped), { minLength: 1, maxLength: 3 });
    return fc.oneof(fc.constantFrom('*', '*', `${lowest}-${highest - 1}`), list.map(String));
  }
  const fields = fc
    .tuple(field(0, 59), field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 7))
    .map((parts) => parts.join(' '));
  const others = fc.constantFrom('@yearly', '@monthly', '@weekly', '@weekends', '0 0 29 feb *');
  const expressions = fc.oneof({ arbitrary: fields, weight: 9 }, { arbitrary: others, weight: 1 });
  const times = fc.integer({ min: Date.parse('2015-01-01'), max: Date.parse('2023-01-01') });

  it("has cron's own ticks in UTC, and so has its description", () => {
    const property = fc.property(expressions, times, (expression, from) => {
      const ticks = ticksOf(expression, 'UTC');
      for (const text of [expression, ticks.description.replace(' in UTC', '')]) {
        const cron = new CronTime(text, 'UTC');
        for (let time = from, count = 0; count < 3; count++) {
          const expected = cron.getNextDateFrom(new Date(time), 'UTC').toMillis();
          expect([ticks.nextAfter(time), ticks.nextAfter(expected - 1)]).toEqual([
            expected,
            expected,
          ]);
          time = expected;
        }
      }
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it("has cron's own ticks in a time zone, on days when the clocks do not change", () => {
    const zones = fc.constantFrom('Europe/Paris', 'America/St_Johns', 'Australia/Lord_Howe');
    const property = fc.property(expressions, zones, times, (expression, zone, time) => {
      const ticks = ticksOf(expression, zone);
      const local = (at: number) => at + ticks.dateAt(at).offset * 60_000;
      const isSteady = (at: number) => local(at + DAY_MS) - local(at - DAY_MS) === 2 * DAY_MS;
      const tick = ticks.nextAfter(time)!;
      fc.pre(isSteady(time) && isSteady(tick));
      const expected = new CronTime(expression).getNextDateFrom(new Date(local(time)), 'UTC');
      expect(local(tick)).toBe(expected.toMillis());
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

it('asks for no offset again, however many jobs share a zone', () => {
  onMachineIn('UTC');
  const zone = ticksOf('@daily', 'America/Denver').dateAt(0).zone;
  const offset = vi.spyOn(zone, 'offset');
  onTestFinished(() => offset.mockRestore());
  const jobs = Array.from({ length: 60 }, (_, minute) =>
    ticksOf(`${minute} 3 1 6 *`, 'America/Denver'),
  );
  expect(offset).toHaveBeenCalled();
  offset.mockClear();
  for (const job of jobs) job.nextAfter(Date.now());
  expect(offset).not.toHaveBeenCalled();
});

it('gives a date one tick', () => {
  const ticks = cronTicks(new CronTime(new Date(5500)));
  expect([ticks.nextAfter(5499), ticks.nextAfter(5500)]).toEqual([5500, undefined]);
});

it("gives the multiples of an interval's period", () => {
  expect([0, 1, 29_999.5, 30_000].map(intervalTicks(30_000).nextAfter)).toEqual([
    30_000, 30_000, 30_000, 60_000,
  ]);
});
