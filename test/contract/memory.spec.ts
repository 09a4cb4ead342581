import { contract } from './contract.js';
import { MemoryWorld } from './support/memory-world.js';

contract(() => new MemoryWorld());
