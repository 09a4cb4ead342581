// Takes the place of the library's own loader, whose `require` no alias of Vitest reaches.
import * as ioredis from 'ioredis5';

export const loadIoredis = () => ioredis;
