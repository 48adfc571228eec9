import { entryPoints } from './scripts/lib/entry-points.mjs';
import { releaseSource } from './scripts/lib/release.mjs';
import { swcOptions } from './scripts/lib/swc-options.mjs';
import { LEFT_OUT } from './test/tiers.mjs';

const tier = process.env.TEST_TIER || 'all';
const library = process.env.TEST_RELEASE ? releaseSource : '<rootDir>';

const packageImports = entryPoints().map(({ subpath, source }) => [
  `^nestjs-streambus${subpath.slice(1)}$`,
  `${library}/${source}.ts`,
]);

export default {
  modulePathIgnorePatterns: ['<rootDir>/build/', '<rootDir>/dist/', '<rootDir>/.release/'],
  testMatch: ['<rootDir>/test/**/*.test.ts'],
  testPathIgnorePatterns: LEFT_OUT[tier].map((pattern) => `<rootDir>/test/${pattern}`),
  testEnvironment: '<rootDir>/test/support/environment.mjs',
  reporters: ['default', '<rootDir>/scripts/lib/slowest-reporter.mjs'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', swcOptions] },
  moduleNameMapper: {
    ...Object.fromEntries(packageImports),
    '^(?:\\.\\./)+(libs/.*)\\.js$': `${library}/$1.ts`,
    '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'],
  },
  testTimeout: 60_000,
  // Quick tests spend much of their time waiting for a server. The others fill a core each.
  maxWorkers: tier === 'quick' ? 3 : 2,
  watchman: false,
};
