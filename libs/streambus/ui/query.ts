import { useEffect, useState } from 'preact/hooks';
import { type ApiError, type Call, changes, type Input, type Output, read } from './api.js';

const PATIENCE_MS = 3_000;
const LONGEST_REST_MS = 10_000;

export interface Query<Value> {
  /** The last value that was read for this input. It stays through a failure. */
  data?: Value;
  /** When `data` was read. */
  atMs?: number;
  error?: ApiError;
  /** There is `data`, and it should have been read again by now. */
  stale?: boolean;
}

/**
 * Reads now, after each change, and `everyMs` (which may be Infinity) after each answer while the tab is visible. A slow call rests for longer, so
 * that a search through every dead letter does not run without pause.
 */
export function useQuery<Name extends Call>(name: Name, input: Input<Name>, everyMs = 2_000): Query<Output<Name>> {
  const key = name + JSON.stringify(input);
  const [state, setState] = useState<Query<Output<Name>> & { key?: string }>({});
  useEffect(() => {
    let latest = 0;
    let timer: number | undefined;
    const later = (ms: number) => (timer = window.setTimeout(() => (document.hidden ? later(500) : load()), ms));
    function load(): void {
      const [turn, askedAt] = [++latest, Date.now()];
      clearTimeout(timer);
      const settle = (outcome: Query<Output<Name>>) => {
        if (turn !== latest) return;
        setState((last) => ({ ...(last.key === key && last), key, error: undefined, ...outcome }));
        if (outcome.error) later(Math.min(everyMs, LONGEST_REST_MS));
        else if (everyMs < Infinity) later(Math.max(everyMs, Math.min(3 * (Date.now() - askedAt), LONGEST_REST_MS)));
      };
      read(name, input).then(
        (data) => settle({ data, atMs: Date.now() }),
        (error: ApiError) => settle({ error }),
      );
    }
    load();
    changes.addEventListener('change', load);
    return () => {
      latest++;
      clearTimeout(timer);
      changes.removeEventListener('change', load);
    };
  }, [key, everyMs]);
  if (state.key !== key) return {};
  const { atMs, error } = state;
  return { ...state, stale: atMs !== undefined && (error !== undefined || Date.now() - atMs > everyMs + PATIENCE_MS) };
}

/** Draws again each second, so that ages grow while no answer comes. */
export function useTicks(): void {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), 1_000);
    return () => clearInterval(timer);
  }, []);
}
