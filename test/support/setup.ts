// Runs before each spec file.
import { afterAll } from 'vitest';
import { stopEverything } from './cleanup.js';

// A test must never reach a developer's own servers, nor hand them to a child process.
delete process.env.REDIS_URL;
delete process.env.DATABASE_URL;

afterAll(stopEverything);
