import { Injectable } from '@nestjs/common';
import { DistributedLock } from 'nestjs-rlock';
import { membersOf, PATIENCE_MS, type Connect, type LockedCall, type Work } from '../client.js';
import { lockModule, ReturnsPromise, startApp } from '../nest-app.js';

// No method is `async`: the work is, and `withLock` is given it with no further promise around it.
@Injectable()
class Jobs {
  @DistributedLock({ key: 'job:#{0}', waitTime: PATIENCE_MS })
  @ReturnsPromise
  plain(_name: string, work: Work): Promise<void> {
    return work();
  }

  @DistributedLock({ key: 'job:#{0}', waitTime: PATIENCE_MS })
  @ReturnsPromise
  nested(name: string, work: Work): Promise<void> {
    return this.plain(name, work);
  }

  @DistributedLock({ key: 'fair:#{0}', kind: 'fair', waitTime: PATIENCE_MS })
  @ReturnsPromise
  fair(_name: string, work: Work): Promise<void> {
    return work();
  }

  @DistributedLock({ key: 'page:#{0}', kind: 'read', waitTime: PATIENCE_MS })
  @ReturnsPromise
  read(_name: string, work: Work): Promise<void> {
    return work();
  }

  @DistributedLock({ key: 'page:#{0}', kind: 'write', waitTime: PATIENCE_MS })
  @ReturnsPromise
  write(_name: string, work: Work): Promise<void> {
    return work();
  }

  @DistributedLock({ keys: (names) => names, waitTime: PATIENCE_MS })
  @ReturnsPromise
  multi(_names: string[], work: Work): Promise<void> {
    return work();
  }
}

export const connect: Connect = async ({ address, type = 'plain', size }) => {
  const app = await startApp({ imports: [await lockModule(address)], providers: [Jobs] });
  const jobs = app.get(Jobs);
  const lock = (name: string): LockedCall => {
    switch (type) {
      case 'plain':
      case 'nested':
      case 'fair':
      case 'read':
      case 'write':
        return (work) => jobs[type](name, work);
      case 'multi': {
        const names = membersOf(name, { size });
        return (work) => jobs.multi(names, work);
      }
      default:
        throw new Error(`No decorated method takes the kind "${type}"`);
    }
  };
  return { lock, readLock: (name) => (work) => jobs.read(name, work), close: () => app.close() };
};
