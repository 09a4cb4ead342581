import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { beforeAll, expect, it } from 'vitest';

const pathOf = (file: string) => fileURLToPath(new URL(file, import.meta.url));

let program: ts.Program;
beforeAll(() => {
  const { config } = ts.readConfigFile(pathOf('../../tsconfig.json'), (at) => ts.sys.readFile(at));
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, pathOf('../..'));
  const files = [
    'fixtures/typed-keys.ts',
    'fixtures/typed-templates.ts',
    '../../libs/nest/src/index.ts',
  ].map(pathOf);
  program = ts.createProgram(files, options);
}, 300_000);

function errorsIn(file: string, of = program): string[] {
  const source = of.getSourceFile(pathOf(file))!;
  return ts.getPreEmitDiagnostics(of, source).map(({ start = 0, messageText }) => {
    const { line } = source.getLineAndCharacterOfPosition(start);
    return `${line + 1}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
  });
}

it("checks a decorator's functions against the method's signature", { timeout: 300_000 }, () => {
  expect(errorsIn('fixtures/typed-keys.ts')).toEqual([]);
});

it(
  'checks a template against the method, and names a bad placeholder',
  { timeout: 300_000 },
  () => {
    const file = 'fixtures/typed-templates.ts';
    expect(errorsIn(file)).toEqual([]);

    // Again without the comments that expect the errors, to read them.
    const options = program.getCompilerOptions();
    const host = ts.createCompilerHost(options);
    const { text } = program.getSourceFile(pathOf(file))!;
    const bare = ts.createSourceFile(pathOf(file), text.replaceAll('@ts-', ''), options.target!);
    host.getSourceFile = (name) => (name === bare.fileName ? bare : program.getSourceFile(name));
    const expected = [...text.matchAll(/@ts-expect-error (.*)/g)].map(([, placeholder]) =>
      expect.stringContaining(`NoSuchArgumentOrProperty<"${placeholder}">`),
    );
    expect(errorsIn(file, ts.createProgram([bare.fileName], options, host))).toEqual(expected);
  },
);

it('checks a template in the same way without strict mode', { timeout: 300_000 }, () => {
  const file = 'fixtures/typed-templates.ts';
  const options = {
    ...program.getCompilerOptions(),
    strict: false,
    noUncheckedIndexedAccess: false,
  };
  expect(errorsIn(file, ts.createProgram([pathOf(file)], options))).toEqual([]);
});

it('exports all that the core does, except the way to make a client without Nest', () => {
  const checker = program.getTypeChecker();
  const exportsOf = (lib: string) => {
    const index = program.getSourceFile(pathOf(`../../libs/${lib}/src/index.ts`))!;
    return checker.getExportsOfModule(checker.getSymbolAtLocation(index)!).map(({ name }) => name);
  };
  const root = exportsOf('nest');
  expect(exportsOf('core').filter((name) => !root.includes(name))).toEqual(['createLockClient']);
});
