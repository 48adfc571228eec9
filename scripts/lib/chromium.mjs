import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { aptInstall, execute, findOnPath, installCommand } from './programs.mjs';
import { projectRoot, say } from './project.mjs';

const onPath = () => ['chromium', 'chromium-browser', 'google-chrome'].map(findOnPath).find(Boolean);

/** The program at CHROMIUM or on PATH. Failing that it installs Debian's, or else Playwright's into the user's cache. */
export async function locateChromium() {
  const found = process.env.CHROMIUM || onPath() || ((await aptInstall('chromium')) && onPath());
  if (found) return found;
  const downloaded = (await import('playwright-core')).chromium.executablePath();
  if (existsSync(downloaded)) return downloaded;
  say("Downloading Playwright's Chromium...");
  try {
    await execute(process.execPath, [join(projectRoot, 'node_modules/playwright-core/cli.js'), 'install', 'chromium']);
    return downloaded;
  } catch (cause) {
    const install = installCommand({ brew: 'chromium', apt: 'chromium', dnf: 'chromium' });
    throw new Error(`No Chromium found. Set CHROMIUM to its program, or run: ${install}`, { cause });
  }
}
