import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { examplesOf, type Example, type Page } from './markdown.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/**
 * Compiles each example of some pages as a module of its own, against the library's source.
 * The result gives one page's errors, each at its line in that page.
 */
export function compileExamples(pages: readonly Page[]): (page: Page) => string[] {
  const options = { ...projectOptions(), moduleDetection: ts.ModuleDetectionKind.Force };
  const sources = new Map(pages.flatMap(examplesOf).map((it) => [fileOf(it), it.code]));
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => sources.get(file) ?? ts.sys.readFile(file);
  const program = ts.createProgram([...sources.keys()], options, host);

  function errorsOf(example: Example): string[] {
    const file = program.getSourceFile(fileOf(example))!;
    const errors = [
      ...program.getSyntacticDiagnostics(file),
      ...program.getSemanticDiagnostics(file),
    ];
    return errors.map(({ start = 0, messageText }) => {
      const line = example.line + file.getLineAndCharacterOfPosition(start).line;
      const message = ts.flattenDiagnosticMessageText(messageText, '\n');
      return `${relative(root, example.page.path)}:${line}: ${message}`;
    });
  }
  return (page) => examplesOf(page).flatMap(errorsOf);
}

function fileOf({ page, line }: Example): string {
  return `${page.path}.${line}.ts`;
}

function projectOptions(): ts.CompilerOptions {
  const file = join(root, 'tsconfig.json');
  const { config } = ts.readConfigFile(file, (path) => ts.sys.readFile(path));
  return ts.parseJsonConfigFileContent(config, ts.sys, root, undefined, file).options;
}
