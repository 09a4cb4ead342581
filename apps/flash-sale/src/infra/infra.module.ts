import { Global, Module } from '@nestjs/common';
import { Database } from './database.js';
import { Fencing } from './fencing.js';
import { Settings } from './settings.js';
import { ShopRedis } from './shop-redis.js';

@Global()
@Module({
  providers: [
    Settings,
    {
      provide: Database,
      inject: [Settings],
      useFactory: (settings: Settings) => Database.open(settings.databaseUrl),
    },
    {
      provide: ShopRedis,
      inject: [Settings, Database],
      useFactory: (settings: Settings, database: Database) =>
        new ShopRedis(settings.redisUrl, database.shopId),
    },
    {
      provide: Fencing,
      inject: [Database, ShopRedis],
      useFactory: (database: Database, redis: ShopRedis) => Fencing.open(database, redis),
    },
  ],
  exports: [Settings, Database, ShopRedis, Fencing],
})
export class InfraModule {}
