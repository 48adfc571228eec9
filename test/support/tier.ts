/** Keeps the quick tier quick. */
export function assertSlowTier(what: string): void {
  if (process.env.TEST_TIER !== 'quick') return;
  throw new Error(`This file starts ${what}, so it is not quick. List it in test/tiers.mjs.`);
}
