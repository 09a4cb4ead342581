// A demotion that INFO shows first. On real servers, a WAIT in flight nearly always shows it sooner.
import { expect, it, onTestFinished, vi } from 'vitest';
import { Batch } from '../../libs/core/src/stores/redis/server/batch.js';
import { defineScript } from '../../libs/core/src/stores/redis/server/script.js';
import { realClock } from '../../libs/core/src/time/clock.js';

const TIMEOUT_MS = 1000;

/** A grant that has been sent for the second time, because its connection changed. */
function grantSentAgain() {
  const state = { time: 0, isReplica: false };
  const clock = vi.spyOn(realClock, 'now').mockImplementation(() => state.time);
  onTestFinished(() => clock.mockRestore());
  const [send, hold, reject, reroute] = [vi.fn(), vi.fn(), vi.fn(), vi.fn()];
  const primary = {
    link: { send },
    confirmer: { hold, required: 0, isClear: () => false, expect() {} },
    monitor: { sawReplicaOn: () => state.isReplica },
    reroute,
  };
  const to = { router: { primaryFor: () => primary }, timeoutMs: TIMEOUT_MS, cluster: false };
  const { grant } = defineScript('', { grant: { keys: [], args: [], lua: 'return 1' } });
  const batch = new Batch(to as any, grant.script, 0);
  const confirmation = { isGrant: true, appliesTo: () => true };
  batch.calls.push({ operation: grant, keys: [], args: [], confirmation, reject } as any);
  batch.route();
  batch.onReply(1, false, {} as any);
  hold.mock.lastCall![0].sendAgain();

  const answer = () => send.mock.lastCall![3].onReply(1, false, {});
  const demote = () => {
    state.isReplica = true;
    hold.mock.lastCall![0].sendAgain();
  };
  return { state, answer, demote, reject, reroute };
}

it('follows a demotion, however long the grant has waited for its replicas', () => {
  const { state, answer, demote, reject, reroute } = grantSentAgain();
  answer();
  state.time += 3 * TIMEOUT_MS;
  demote();
  expect([reject.mock.calls, reroute.mock.calls.length]).toEqual([[], 1]);
});

it('fails a call that has reached only replicas for all of commandTimeout', () => {
  const { state, answer, demote, reject, reroute } = grantSentAgain();
  state.time += TIMEOUT_MS;
  answer();
  demote();
  expect(reject.mock.lastCall![0].message).toContain('READONLY');
  expect(reroute).not.toHaveBeenCalled();
});
