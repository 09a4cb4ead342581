// Only workers on PostgreSQL import this file, so that the others do not load pg.
import pg from 'pg';
import { countCommand } from './connections.js';

// Counts at the driver, which also covers the connections that a library opens for itself.
const client: { query: (...args: never[]) => unknown } = pg.Client.prototype;
const { query } = client;
client.query = function (...args) {
  countCommand();
  return query.apply(this, args);
};

export const { Pool } = pg;
