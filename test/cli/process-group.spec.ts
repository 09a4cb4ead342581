import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, it, onTestFinished } from 'vitest';
import { endGroup, machineTime, signalGroup } from '../../libs/cli/src/process-group.js';

describe('endGroup', () => {
  it('returns only once the group that it killed is gone', async () => {
    const { pid } = spawn('sleep', ['60'], { detached: true, stdio: 'ignore' });
    await endGroup(pid, machineTime());
    expect(signalGroup(pid, 0)).toBe(false);
  });

  it('gives up on a dead process that nothing reaps', async () => {
    // Blocked in a read, this parent cannot reap its child.
    const script = `
      const { pid } = child_process.spawn('sleep', ['60'], { detached: true, stdio: 'ignore' });
      fs.writeSync(1, String(pid));
      fs.readSync(0, Buffer.alloc(1));`;
    const parent = spawn(process.execPath, ['-e', script]);
    onTestFinished(() => void parent.stdin.end());
    const pid = Number(String(await once(parent.stdout, 'data')));
    await expect(endGroup(pid, machineTime())).resolves.toBeUndefined();
  });
});
