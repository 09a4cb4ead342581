// What every kind promises, wherever it is kept. A kind joins by a row in support/kinds.ts.
import { beforeAll, describe } from 'vitest';
import { callOptions } from './cases/call-options.js';
import { closing, closingHolders } from './cases/closing.js';
import { counters, countersOnBrokenLinks } from './cases/counters.js';
import { elections, electionsOnBrokenLinks } from './cases/elections.js';
import { exclusion } from './cases/exclusion.js';
import { jobs, jobsOnBrokenLinks } from './cases/jobs.js';
import { leases, lockState } from './cases/leases.js';
import { limiters } from './cases/limiters.js';
import { brokenLinks, lostReentries } from './cases/links.js';
import { processes } from './cases/processes.js';
import { reentry } from './cases/reentry.js';
import { refusedTickets, tickets, ticketsOnBrokenLinks } from './cases/tickets.js';
import { tickRecords } from './cases/tick-records.js';
import { waiting } from './cases/waiting.js';
import {
  detachableKinds,
  type Features,
  kindsIn,
  leasedKinds,
  lockKinds,
} from './support/kinds.js';
import { casesOf } from './support/scene.js';
import type { NetworkWorld, World } from './support/world.js';

export function contract(world: () => World, features: Features = {}): void {
  describe.concurrent.each(kindsIn(features, leasedKinds))('$name', (kind) => {
    for (const cases of [exclusion, waiting, leases, closing]) cases(casesOf(world, kind));
  });
  describe.concurrent.each(kindsIn(features, lockKinds))('$name', (kind) => {
    for (const cases of [reentry, lockState, closingHolders]) cases(casesOf(world, kind));
  });
  describe.concurrent('semaphore and latch', () => counters(casesOf(world, lockKinds[0]!)));
  describe.concurrent.each(detachableKinds)('$name', (kind) => tickets(casesOf(world, kind)));
  for (const cases of [limiters, jobs, tickRecords, elections, refusedTickets, callOptions]) {
    describe.concurrent(cases.name, () => cases(casesOf(world, lockKinds[0]!)));
  }
}

/** Adds the cases that need a network and other processes. */
export function networkContract(start: () => Promise<NetworkWorld>, features: Features = {}): void {
  let started: NetworkWorld;
  beforeAll(async () => void (started = await start()));
  const world = () => started;

  contract(world, features);
  describe.concurrent.each(kindsIn(features, leasedKinds))('$name', (kind) =>
    brokenLinks(casesOf(world, kind)),
  );
  describe.concurrent.each(kindsIn(features, lockKinds))('$name', (kind) =>
    lostReentries(casesOf(world, kind)),
  );
  describe.concurrent('semaphore and latch', () => {
    countersOnBrokenLinks(casesOf(world, lockKinds[0]!));
  });
  describe.concurrent.each(detachableKinds)('$name', (kind) => {
    ticketsOnBrokenLinks(casesOf(world, kind));
  });
  for (const cases of [jobsOnBrokenLinks, electionsOnBrokenLinks]) {
    describe.concurrent(cases.name, () => cases(casesOf(world, lockKinds[0]!)));
  }
  processes(world, kindsIn(features, leasedKinds));
}
