import { Module } from '@nestjs/common';
import { TwoLevelCache } from './two-level-cache.js';

@Module({ providers: [TwoLevelCache], exports: [TwoLevelCache] })
export class CacheModule {}
