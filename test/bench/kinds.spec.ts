import type { LockClient } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import {
  DECORATOR,
  PLAIN_SERVICE,
  PREVIOUS_SERVICE,
  REDISSON,
  SERVICE,
  type Contender,
} from '../../apps/bench/src/contenders.js';
import { readFlags } from '../../apps/bench/src/flags.js';
import { kindsTable } from '../../apps/bench/src/report/verdict.js';
import { Comparison } from '../../apps/bench/src/rows/comparison.js';
import { kindLines } from '../../apps/bench/src/rows/kind-row.js';
import type { Kind } from '../../apps/bench/src/worker/client.js';
import { callsOn } from '../../apps/bench/src/worker/rlock-calls.js';

function section(title: string, ...rates: [Contender, number][]) {
  const series = rates.map(([contender, rate]) => ({
    contender,
    label: contender.label,
    samples: [{ rate, commands: 2 }],
  }));
  return {
    title,
    method: '',
    table: [],
    targets: [],
    kindLines: kindLines('1', new Comparison(series)),
  };
}

describe('the rows of every kind of lock', () => {
  it('compares the slower of service and decorator, and puts the worst gap first', () => {
    const table = kindsTable([
      section('No peer', [SERVICE, 10], [PREVIOUS_SERVICE, 20]),
      section('Ahead', [SERVICE, 200], [DECORATOR, 300], [REDISSON, 100]),
      section('Behind', [SERVICE, 200], [DECORATOR, 50], [REDISSON, 100]),
    ]);
    expect(table.slice(1)).toEqual([
      ['Behind', '1', '200', '50', 'Redisson (Java), 100', '0.50×', ''],
      ['Ahead', '1', '200', '300', 'Redisson (Java), 100', '2.00×', ''],
      ['No peer', '1', '10', '', '', '', '0.50×'],
    ]);
  });

  it('compares a kind with our plain lock, and leaves out the columns that no line uses', () => {
    expect(kindsTable([section('Fair', [SERVICE, 50], [PLAIN_SERVICE, 100])])).toEqual([
      ['Work', 'Callers', 'Service', 'Service ÷ our plain lock'],
      ['Fair', '1', '50', '0.50×'],
    ]);
  });

  it('runs them for --all and for --only kinds, and not by default', () => {
    expect(readFlags([]).rows).not.toContain('fair');
    expect(readFlags(['--all']).rows).toContain('fair');
    const { rows } = readFlags(['--only', 'kinds,load']);
    expect(rows).toEqual(expect.arrayContaining(['fair', 'route', 'load']));
    expect(rows).not.toContain('single');
  });

  const callOnce = (locks: object, kind: Kind) =>
    callsOn(locks as LockClient, kind).lock('it')(async () => {});

  it('fails on a latch that opens early', async () => {
    const latch = { trySetCount: async () => true, await: async () => true, async countDown() {} };
    const call = callOnce({ getCountDownLatch: () => latch }, { type: 'latch', size: 3 });
    await expect(call).rejects.toThrow('it opened with a count of');
  });

  it('fails on a tick that does not run', async () => {
    const job = { run: async () => ({ ran: false, reason: 'claimed' }) };
    await expect(callOnce({ getJob: () => job }, { type: 'job' })).rejects.toThrow('was skipped');
  });
});
