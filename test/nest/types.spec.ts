import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, it } from 'vitest';

const pathOf = (file: string) => fileURLToPath(new URL(file, import.meta.url));

it("checks a decorator's functions against the method's signature", { timeout: 300_000 }, () => {
  const fixture = pathOf('fixtures/typed-keys.ts');
  const { config } = ts.readConfigFile(pathOf('../../tsconfig.json'), (at) => ts.sys.readFile(at));
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, pathOf('../..'));
  const program = ts.createProgram([fixture], options);
  const source = program.getSourceFile(fixture)!;

  const errors = ts.getPreEmitDiagnostics(program, source).map(({ start = 0, messageText }) => {
    const { line } = source.getLineAndCharacterOfPosition(start);
    return `${line + 1}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
  });
  expect(errors).toEqual([]);
});
