import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { stopAtEnd } from '../../support/cleanup.js';

export const chromiumPath =
  process.env.CHROMIUM_PATH?.trim() ||
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, 'chromium'))
    .find((path) => existsSync(path));

export async function startBrowser() {
  if (!chromiumPath) throw new Error('Put chromium on PATH, or set CHROMIUM_PATH.');
  const browser = await chromium.launch({
    executablePath: chromiumPath,
    args: ['--disable-gpu', '--disable-quic'],
  });
  stopAtEnd(() => browser.close());
  return browser;
}
