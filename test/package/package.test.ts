import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from '@jest/globals';
import { entryPoints } from '../../scripts/lib/entry-points.mjs';
import { listFiles, readManifest } from '../../scripts/lib/project.mjs';
import { connect, newNamespace } from '../support/app.js';
import { projectRoot } from '../support/child.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { appWithPeers, lowestPeers, newApp, type Setup, shellIn, temporaryFolder } from './new-app.js';
import { followReadme, followTutorial } from './tutorial.js';

const SLOW_MS = 600_000;
const TOKEN = 'a-token-for-the-dashboard';

const setups: Setup[] = [
  { nest: 11, type: 'commonjs', compiler: 'tsc', platform: 'express' },
  { nest: 12, type: 'module', compiler: 'swc', platform: 'fastify' },
];

const checkout = shellIn(projectRoot);
let tarball: string;

beforeAll(async () => {
  const folder = temporaryFolder();
  await checkout.run('npm', 'pack', '--pack-destination', folder);
  tarball = join(folder, listFiles(folder)[0]!);
}, SLOW_MS);

it(
  'satisfies publint and arethetypeswrong',
  async () => {
    const [publint, attw] = await Promise.all([
      checkout.run('node_modules/.bin/publint', 'run', tarball, '--strict'),
      checkout.run('node_modules/.bin/attw', tarball, '--no-definitely-typed'),
    ]);
    expect(publint).not.toMatch(/Errors|Warnings/);
    expect(attw).toContain('No problems found');
  },
  SLOW_MS,
);

it('publishes no internal member', () => {
  const dist = join(projectRoot, 'dist');
  const declarations = listFiles(dist).filter((file) => file.endsWith('.d.ts'));
  expect(declarations).toContain('cjs/ops/bus-admin.d.ts');
  expect(declarations.filter((file) => readFileSync(join(dist, file), 'utf8').includes('@internal'))).toEqual([]);
});

it.each([
  ['the public API that api/ records', 'api-report'],
  ['the reference that docs/generated holds', 'reference'],
])(
  'has %s',
  async (_, script) => {
    await expect(checkout.run('node', `scripts/${script}.mjs`, '--check')).resolves.toBeDefined();
  },
  SLOW_MS,
);

it('documents every export', () => {
  const reports = listFiles(join(projectRoot, 'api')).map((file) =>
    readFileSync(join(projectRoot, 'api', file), 'utf8'),
  );
  expect(reports).toHaveLength(entryPoints().length);
  expect(reports.flatMap((report) => report.match(/(?<=\(undocumented\)\n)export .*/g) ?? [])).toEqual([]);
});

it.each(setups)(
  'works in a new app: Nest $nest, $type, $compiler, $platform',
  async (setup) => {
    // PACKAGE_SOURCE=git+file://$PWD tries the last commit instead.
    const folder = await newApp(process.env.PACKAGE_SOURCE ?? tarball, setup);
    const optionalPeers = Object.keys(readManifest().peerDependenciesMeta);
    expect(optionalPeers.filter((peer) => existsSync(join(folder, 'node_modules', peer)))).toEqual([]);

    const namespace = newNamespace();
    const { run, start } = shellIn(folder, { STREAMBUS_NAMESPACE: namespace, DASHBOARD_TOKEN: TOKEN });
    const streambus = async (...args: string[]) => JSON.parse(await run('npx', '--no', 'streambus', ...args, '--json'));
    await run('node', 'dist/entries.js');
    await connect().xadd(`${namespace}:orders`, '*', 'type', 'order.placed', 'data', '{"orderId":"old","pence":1}');

    const adapter = setup.platform === 'express' ? 'ExpressAdapter' : 'FastifyAdapter';
    const app = start('node', 'dist/main.js', `@nestjs/platform-${setup.platform}`, adapter);
    const { url } = await app.waitFor('it listens', (message) => message.url);
    const place = async (path: string) => (await fetch(`${url}/orders/${path}`, { method: 'POST' })).json();

    // The projection has begun once it has run a job.
    expect(await streambus('replay', 'revenue', '--dry-run')).toMatchObject({ read: 1 });
    expect(await place('A1/20')).toEqual({ total: 20 });
    await app.waitFor('the handler has run', ({ what }) => what === 'invoiced A1');
    expect(await streambus('replay', 'revenue')).toMatchObject({ read: 2, applied: 1 });
    expect(await place('slow/300')).toEqual({ total: 321 });

    const standalone = start('node_modules/.bin/streambus', 'dashboard', '--port', '0', '--token', TOKEN);
    const served = await until('the dashboard listens', () => /http:\S+/.exec(standalone.stdout)?.[0]);
    for (const base of [`${url}/bus`, served]) {
      expect(await (await fetch(base)).text()).toContain('<script');
      const status = await fetch(`${base.replace(/\/$/, '')}/api/status`, { headers: { 'x-streambus-token': TOKEN } });
      expect(await status.json()).toMatchObject({
        namespace,
        topics: [{ name: 'orders', length: 3 }, { name: 'streambus.audit' }],
      });
    }

    await app.waitFor('the slow handler runs', ({ what }) => what === 'started');
    app.signal('SIGTERM');
    await app.exited;
    expect(app.messages.flatMap(({ what }) => what ?? []).slice(-2)).toEqual(['invoiced slow', 'closed']);

    const rebuilt = await streambus('rebuild', 'revenue', '--app', 'dist/app.module.js');
    expect(rebuilt).toMatchObject({ applied: 3 });

    if (setup.type === 'commonjs') {
      const report = await run('node_modules/.bin/jest', '--rootDir=dist', '--transform={}', '--json', '--silent');
      expect(report).toContain('"numPassedTests":1');
    }

    const peers = optionalPeers.map((peer) => (peer.startsWith('@nestjs/') ? `${peer}@${setup.nest}` : peer));
    await run('npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...peers);
    const entries = entryPoints().map(({ subpath }) => `nestjs-streambus${subpath.slice(1)}`);
    expect(await run('node', 'src/every-entry.mjs', ...entries)).toBe('world on attempt 2\n');
  },
  SLOW_MS,
);

it(
  'works with the lowest version of every peer',
  async () => {
    const peers = lowestPeers();
    const [folder, { url }] = await Promise.all([appWithPeers(tarball, peers), freshDatabase()]);
    for (const [peer, version] of Object.entries(peers)) {
      const installed = JSON.parse(readFileSync(join(folder, 'node_modules', peer, 'package.json'), 'utf8'));
      expect(`${peer}@${installed.version}`).toBe(`${peer}@${version}`);
    }

    const { run } = shellIn(folder, { STREAMBUS_NAMESPACE: newNamespace(), DATABASE_URL: url });
    expect(JSON.parse(await run('node', 'dist/bus.js'))).toEqual({
      refused: { code: 'INVALID_EVENT', message: expect.stringContaining('pence') },
      rows: [{ id: 'A1', pence: 7 }],
      chronicled: ['A1'],
      commanded: ['A1'],
      observed: 'A1',
      metrics: expect.stringMatching(/streambus_handler_duration_seconds_count\{.*group="billing".*\} 1/),
      spans: expect.arrayContaining(['send orders', 'process orders']),
      traces: 1,
      dashboard: expect.objectContaining({ topics: [expect.objectContaining({ name: 'orders', length: 1 })] }),
    });
    expect(JSON.parse(await run('node', 'dist/transport.js'))).toEqual({
      shared: ['failed on attempt 1', 'ran on attempt 2'],
      scoped: ['filtered No connection', 'ran on attempt 2', 'and shared the connection'],
    });
  },
  SLOW_MS,
);

it(
  'does what the README and the tutorial say',
  async () => {
    const folder = await newApp(tarball, { nest: 12, type: 'module', compiler: 'tsc', platform: 'express' });
    expect(await followReadme(folder)).toContain('Invoicing A1');
    const apps = await followTutorial(folder);

    const receipts = () => apps.flatMap(({ stdout }) => stdout.match(/(?<=Sent receipt )\w+/g) ?? []);
    await until('the last receipt is sent', () => receipts().includes('t20'));
    expect(receipts()).toEqual(['m1', 'm3', ...Array.from({ length: 20 }, (_, n) => `t${n + 1}`)]);
  },
  SLOW_MS,
);
