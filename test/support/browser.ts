import { expect } from '@jest/globals';
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { locateChromium } from '../../scripts/lib/chromium.mjs';
import { isRoot } from '../../scripts/lib/programs.mjs';
import { onCleanup, onFileCleanup } from './cleanup.js';
import { assertSlowTier } from './tier.js';
import { until } from './until.js';

let launched: Promise<Browser> | undefined;

async function launch(): Promise<Browser> {
  assertSlowTier('a browser');
  const executablePath = await locateChromium();
  const browser = await chromium.launch({ executablePath, args: isRoot ? ['--no-sandbox'] : [] });
  onFileCleanup(() => browser.close());
  return browser;
}

/** A tab of its own. The test fails if the page throws, breaks its security policy or loads anything from elsewhere. */
export async function openPage(url: string, options: BrowserContextOptions = {}) {
  const page = await (await (launched ??= launch())).newPage(options);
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

export const WIDTHS: [string, BrowserContextOptions][] = [
  ['a desktop', { viewport: { width: 1280, height: 800 } }],
  ['a phone', { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true }],
];

export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });

/** Tabs to a button and presses it, and then agrees to its dialog, all by keyboard. Gives the dialog's question. */
export async function act(page: Page, name: string, meanwhile: () => unknown = () => {}): Promise<string> {
  await button(page, name).first().waitFor();
  await until(`Tab reaches ${name}`, async () => {
    await page.keyboard.press('Tab');
    return page.evaluate(
      (text) => document.activeElement!.matches('button') && document.activeElement!.textContent === text,
      name,
    );
  });
  await page.keyboard.press('Enter');
  const question = (await page.getByRole('dialog').getAttribute('aria-label'))!;
  await meanwhile();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  return question;
}

export const said = (page: Page, text: string | RegExp) => page.getByRole('status').getByText(text).waitFor();

/** With SHOTS set to a folder, saves the page there at each width, to be looked at. */
export async function shoot(page: Page, name: string): Promise<void> {
  if (!process.env.SHOTS) return;
  for (const [, { viewport }] of WIDTHS.toReversed()) {
    await page.setViewportSize(viewport!);
    await page.screenshot({ path: `${process.env.SHOTS}/${name}-${viewport!.width}.png` });
  }
}
