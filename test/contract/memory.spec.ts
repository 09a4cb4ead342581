import { contract } from './contract.js';
import { MemoryWorld } from './support/world.js';

contract(() => new MemoryWorld());
