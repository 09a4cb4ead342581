// Prints the summed counts of the test runs that the arguments name.
import { countsOf } from './lib/vitest.mjs';

console.log(countsOf(process.argv.slice(2)));
