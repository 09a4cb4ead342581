// Ends a long log with what matters: the failures and the counts of the runs that the arguments name.
import { countsOf, failuresOf } from './lib/vitest.mjs';

const reports = process.argv.slice(2);
console.log([...failuresOf(reports), countsOf(reports)].join('\n\n'));
