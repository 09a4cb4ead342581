// A program for builds.spec.ts to bundle. It prints what each form comes to on the given Redis.
import { createLockClient } from 'nestjs-rlock/core';
import { AWAITED, NOT_AWAITED, outcomeOf } from './forms.js';

async function main(): Promise<void> {
  const locks = createLockClient({ redis: process.argv[2]!, logger: { warn() {} } });
  const outcomes: Record<string, unknown> = {};
  for (const [name, form] of Object.entries({ ...AWAITED, ...NOT_AWAITED }))
    outcomes[name] = await outcomeOf(locks, form);
  outcomes['reentrant: true'] = await outcomeOf(locks, AWAITED.await!, true);
  await locks.close();
  console.log(JSON.stringify(outcomes));
}

void main();
