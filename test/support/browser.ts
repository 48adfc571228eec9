import { expect } from '@jest/globals';
import { type Browser, chromium } from 'playwright-core';
import { locateChromium } from '../../scripts/lib/chromium.mjs';
import { isRoot } from '../../scripts/lib/programs.mjs';
import { onCleanup, onFileCleanup } from './cleanup.js';
import { assertSlowTier } from './tier.js';

let launched: Promise<Browser> | undefined;

async function launch(): Promise<Browser> {
  assertSlowTier('a browser');
  const executablePath = await locateChromium();
  const browser = await chromium.launch({ executablePath, args: isRoot ? ['--no-sandbox'] : [] });
  onFileCleanup(() => browser.close());
  return browser;
}

/** A tab of its own. The test fails if the page throws, breaks its security policy or loads anything from elsewhere. */
export async function openPage(url: string) {
  const page = await (await (launched ??= launch())).newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(20_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  onCleanup(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}
