import { Module, type OnModuleInit } from '@nestjs/common';
import { LockService } from 'nestjs-rlock';
import { bufferTime, filter } from 'rxjs';

/** Tells the launcher how long callers wait for locks. A real shop would feed a metric. */
@Module({})
export class WaitsModule implements OnModuleInit {
  constructor(private readonly locks: LockService) {}

  onModuleInit(): void {
    this.locks.events
      .pipe(
        filter((event) => event.type === 'acquired'),
        bufferTime(250),
      )
      .subscribe((grants) => {
        const longestWaitMs = grants.reduce((most, { waitedMs }) => Math.max(most, waitedMs), 0);
        if (process.connected) process.send?.({ longestWaitMs });
      });
  }
}
