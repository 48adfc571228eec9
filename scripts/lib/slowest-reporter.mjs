import { relative } from 'node:path';
import { projectRoot, say } from './project.mjs';

const shown = 8;

/** A jest reporter that ends a run with its slowest files. */
export default class SlowestReporter {
  onRunComplete(_contexts, { testResults }) {
    if (testResults.length <= shown) return;
    const slowest = testResults.toSorted((a, b) => b.perfStats.runtime - a.perfStats.runtime).slice(0, shown);
    say('\nThe slowest files:');
    for (const { perfStats, testFilePath } of slowest) {
      say(`${(perfStats.runtime / 1000).toFixed(1).padStart(7)} s  ${relative(projectRoot, testFilePath)}`);
    }
  }
}
