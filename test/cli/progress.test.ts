import { afterEach, expect, it, jest } from '@jest/globals';
import { withProgress } from '../../libs/streambus/src/cli/progress.js';

afterEach(() => jest.restoreAllMocks());

async function lastLineAfter(...reports: number[]) {
  const write = jest.spyOn(process.stderr, 'write').mockReturnValue(true);
  await withProgress('Replaying', 'events', async (progress) => reports.forEach((done) => progress.update(done, 10)));
  return write.mock.calls.map(([text]) => String(text).trim()).findLast((text) => text.includes('Replaying'));
}

it('shows the time left once it has seen progress', async () => {
  expect(await lastLineAfter(0, 10)).toMatch(/100% +10\/10 events +0m 0s left$/);
});

it('guesses no time for work that was over at its first report', async () => {
  expect(await lastLineAfter(10)).toMatch(/100% +10\/10 events$/);
});
