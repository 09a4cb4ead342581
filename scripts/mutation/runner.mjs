// Runs the specs for Stryker, with Vitest's own `describe`, `it` and `expect`, in this process.
// Stryker's runner for Vitest starts a worker for each mutant, which takes most of its time.
import * as asyncHooks from 'node:async_hooks';
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { compileFunction } from 'node:vm';
import { declareClassPlugin, PluginKind } from '@stryker-mutator/api/plugin';
import { DryRunStatus, TestStatus } from '@stryker-mutator/api/test-runner';
import { determineHitLimitReached, toMutantRunResult } from '@stryker-mutator/api/test-runner';
import { startTests } from '@vitest/runner';
import { getFullName } from '@vitest/runner/utils';
import { build } from 'esbuild';
import * as vitest from 'vitest';

const FOLDER = 'test/runtime';
/** These count work, and would add thousands of locks to the run of nearly every mutant. */
const LEFT_OUT = ['scale.spec.ts', 'many-elections.spec.ts', 'many-ticks.spec.ts'];
const ERROR_SETTINGS = ['stackTraceLimit', 'prepareStackTrace'];
const CONFIG = {
  root: '.',
  setupFiles: [],
  sequence: { hooks: 'stack' },
  maxConcurrency: 1,
  testTimeout: 10_000,
  hookTimeout: 10_000,
};

const require = createRequire(import.meta.url);
/** Shared with the code that Stryker has put into the library. */
const stryker = (globalThis['__stryker__'] ??= {});
// `expect` and `vi` look here for the state of their worker.
globalThis['__vitest_worker__'] = { config: CONFIG };

class Runner {
  /** A spec that has just killed a mutant comes first, since it is likely to kill the next. */
  specs = readdirSync(FOLDER)
    .filter((file) => file.endsWith('.spec.ts') && !LEFT_OUT.includes(file))
    .map((file) => `${FOLDER}/${file}`);
  hasRunMutant = false;

  capabilities() {
    return { reloadEnvironment: true };
  }

  /** Bundles the specs and the library into one function, so that each mutant can load its own. */
  async init() {
    const entries = this.specs.map((spec) => `'${spec}': () => require('./${spec}')`);
    const { outputFiles } = await build({
      stdin: { contents: `module.exports = { ${entries.join()} };`, resolveDir: '.' },
      // Stryker has moved to its sandbox since esbuild was loaded.
      absWorkingDir: process.cwd(),
      write: false,
      bundle: true,
      platform: 'node',
      packages: 'external',
      alias: { 'nestjs-rlock/core': './libs/core/src/index.ts' },
    });
    this.load = compileFunction(`'use strict';${outputFiles[0].text}`, ['module', 'require']);
  }

  async dryRun() {
    return { ...(await this.run(this.specs)), mutantCoverage: stryker.mutantCoverage };
  }

  async mutantRun({ activeMutant, hitLimit, testFilter }) {
    Object.assign(stryker, { activeMutant: activeMutant.id, hitLimit, hitCount: 0 });
    const wanted = testFilter && new Set(testFilter);
    const isWanted = (spec) => testFilter?.some((id) => id.startsWith(`${spec}#`)) ?? true;
    const result = await this.run(this.specs.filter(isWanted), wanted);
    const timeOut = determineHitLimitReached(stryker.hitCount, hitLimit);
    const killer = result.tests?.find(hasFailed);
    if (killer) {
      if (this.hasRunMutant) await this.checkWithoutMutant(killer);
      this.specs = [killer.fileName, ...this.specs.filter((spec) => spec !== killer.fileName)];
    }
    this.hasRunMutant = true;
    return toMutantRunResult(timeOut ?? result);
  }

  /**
   * An earlier mutant may have changed the process for good, so that the test fails anyway. If this
   * rejects, Stryker tries the mutant again in a new process.
   */
  async checkWithoutMutant({ id, fileName }) {
    stryker.activeMutant = undefined;
    const { tests } = await this.run([fileName], new Set([id]));
    if (!tests || tests.some(hasFailed)) throw new Error(`${id} fails with no mutant`);
  }

  /** Runs the `wanted` tests, or all, until one fails. */
  async run(specs, wanted) {
    const tests = [];
    const errors = [];
    const { modules, undo } = isolate((error) => errors.push(error));
    const module = {};
    this.load(module, (name) => modules[name] ?? require(name));
    const runner = {
      config: CONFIG,
      importFile: (spec) => module.exports[spec](),
      onBeforeRunTask(test) {
        if (tests.some(hasFailed) || wanted?.has(idOf(test)) === false) test.mode = 'skip';
      },
      onBeforeTryTask: (test) => void (stryker.currentTestId = idOf(test)),
      onAfterRunTask(test) {
        stryker.currentTestId = undefined;
        tests.push(resultOf(test));
      },
    };
    for (const spec of specs) {
      const [file] = await startTests([spec], runner);
      // The spec or the library could not be loaded.
      if (file.result?.errors) tests.push(resultOf(file));
      if (tests.some(hasFailed)) break;
    }
    await nextTurn();
    undo();
    if (errors.length === 0 || tests.some(hasFailed))
      return { status: DryRunStatus.Complete, tests };
    return { status: DryRunStatus.Error, errorMessage: `Unhandled: ${String(errors[0])}` };
  }
}

/** Gives the modules for one run, and the way to undo what its mutant has done to the process. */
function isolate(onError) {
  const storages = [];
  // Each that stays enabled would slow down every later promise.
  class AsyncLocalStorage extends asyncHooks.AsyncLocalStorage {
    constructor() {
      super();
      storages.push(this);
    }
  }
  const settings = ERROR_SETTINGS.map((it) => [it, Object.getOwnPropertyDescriptor(Error, it)]);
  process.on('unhandledRejection', onError).on('uncaughtException', onError);
  const undo = () => {
    process.off('unhandledRejection', onError).off('uncaughtException', onError);
    for (const storage of storages) storage.disable();
    for (const [name, found] of settings) {
      if (found) Reflect.defineProperty(Error, name, found);
      else Reflect.deleteProperty(Error, name);
    }
    vitest.vi.useRealTimers().restoreAllMocks().clearAllMocks();
  };
  return { modules: { vitest, 'node:async_hooks': { ...asyncHooks, AsyncLocalStorage } }, undo };
}

function idOf(test) {
  return `${test.file.filepath}#${getFullName(test)}`;
}

function resultOf(test) {
  const { state, duration = 0, errors } = test.result;
  return {
    id: idOf(test),
    name: getFullName(test),
    fileName: test.file.filepath,
    timeSpentMs: duration,
    status: state === 'pass' ? TestStatus.Success : TestStatus.Failed,
    failureMessage: errors?.[0]?.message,
  };
}

function hasFailed({ status }) {
  return status === TestStatus.Failed;
}

export const strykerPlugins = [declareClassPlugin(PluginKind.TestRunner, 'in-process', Runner)];
