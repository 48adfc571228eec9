import { SingleBar } from 'cli-progress';

export interface Progress {
  update(done: number, total: number): void;
  /** Clears the progress bar, then runs `print`. */
  interject(print: () => void): void;
}

/** Shows a bar with the time left on stderr while `work` runs. Without a terminal it is a line every few seconds. */
export async function withProgress<Result>(
  label: string,
  unit: string,
  work: (progress: Progress) => Promise<Result>,
): Promise<Result> {
  const bar = new SingleBar({
    stream: process.stderr,
    format: `${label} [{bar}] {percentage}%  {value}/{total} ${unit}  {eta_formatted}`,
    barsize: 24,
    linewrap: true,
    etaBuffer: 50,
    noTTYOutput: true,
    notTTYSchedule: 5_000,
    formatTime: (seconds) => (Number.isFinite(seconds) ? `${Math.floor(seconds / 60)}m ${seconds % 60}s left` : ''),
  });
  let started = false;
  try {
    return await work({
      update(done, total) {
        if (total === 0) return;
        if (!started) bar.start(total, done);
        started = true;
        bar.setTotal(Math.max(total, done));
        bar.update(done);
      },
      interject(print) {
        if (started && process.stderr.isTTY) process.stderr.write('\r\x1b[K');
        print();
      },
    });
  } finally {
    bar.stop();
  }
}
