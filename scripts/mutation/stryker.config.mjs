// Paths are from the root of the checkout.
export default {
  mutate: ['libs/core/src/{runtime,features,time,stores/shared}/**/*.ts'],
  thresholds: { high: 95, low: 90, break: 90 },
  testRunner: 'in-process',
  plugins: [import.meta.resolve('./runner.mjs')],
  // A mutant can leave work running, and memory in use.
  maxTestRunnerReuse: 200,
  // It would rewrite every file, for the sake of a compiler that does not run.
  disableTypeChecks: false,
  coverageAnalysis: 'perTest',
  concurrency: 2,
  // A time-out counts as a kill, so a busy machine must not cause one.
  timeoutMS: 10_000,
  // A run that is stopped goes on where it was, and a later one tests only what has changed.
  incremental: true,
  incrementalFile: '.cache/reports/mutation-incremental.json',
  ignorePatterns: [
    '/.cache',
    '/apps',
    '/build',
    '/dist',
    '/docs',
    '/test/*',
    '!/test/runtime',
    '!/test/support',
  ],
  tempDirName: '.cache/stryker',
  reporters: ['progress', 'clear-text', 'html', 'json'],
  clearTextReporter: { reportTests: false, reportMutants: false },
  htmlReporter: { fileName: '.cache/reports/mutation.html' },
  jsonReporter: { fileName: '.cache/reports/mutation.json' },
};
