import { type Command, Option } from 'commander';
import { relative } from '../../core/reporting/duration.js';
import { plainText } from '../../core/reporting/plain-text.js';
import { BusAdmin } from '../../ops/bus-admin.js';
import type { Catalog } from '../../ops/catalog/catalog.js';
import { paragraphs, state, table } from '../format.js';
import type { Session } from '../session.js';
import { appOption, define, UsageError } from '../usage.js';

const named = (service: string | null) => service ?? '(unnamed)';

export function addCatalog(program: Command, session: Session): void {
  define(program, 'catalog', 'List the services, and each event type with who publishes it and who reads it.', [
    'catalog',
    'catalog --asyncapi --app dist/app.module.js > asyncapi.json',
  ])
    .option('--asyncapi', 'print an AsyncAPI 3 document')
    .addOption(appOption("whose classes give the document its payloads' schemas"))
    .action(async ({ asyncapi, app: file }: { asyncapi?: true; app?: string }) => {
      if (file !== undefined && !asyncapi) throw new UsageError('--app needs --asyncapi.');
      if (!asyncapi) {
        const catalog = await session.admin.catalog();
        return session.print(catalog, () => describe(catalog));
      }
      if (file === undefined) return session.terminal.json(await session.admin.asyncApi());
      const settings = session.appSettings([]);
      const { inspectApp } = await import('../app.js');
      return session.terminal.json(
        await inspectApp(file, settings, (app) => app.get(BusAdmin, { strict: false }).asyncApi()),
      );
    });
}

export function addServiceCommands(program: Command, session: Session): void {
  const parent = define(program, 'service', 'Move a reader to another service, or retire or forget a service.', [
    'service hand-over notifications --to mailer',
    'service retire fax',
  ]);
  const unnamedOption = () => new Option('--unnamed', 'the applications that name no service, in place of a name');
  const chosen = (service: string | undefined, unnamed: true | undefined) => {
    if ((service === undefined) === (unnamed === undefined)) throw new UsageError('Name a service, or pass --unnamed.');
    return service ?? null;
  };

  define(
    parent,
    'hand-over <name>',
    'Give a group, saga or projection to another service. Refused while its owner runs it.',
    ['service hand-over notifications --to mailer'],
  )
    .requiredOption('--to <service>', 'its new owner')
    .action(async (name: string, { to }: { to: string }) => {
      const { from } = await session.admin.handOver(name, to);
      await session.report(
        { name, from, to },
        `${name} now belongs to ${to}, which goes on where ${from} has left off.`,
      );
    });

  define(
    parent,
    'retire [service]',
    'Say that a service will not come back, so that checks leave it out. Its next boot undoes that.',
    ['service retire fax'],
  )
    .addOption(unnamedOption())
    .action(async (given: string | undefined, { unnamed }: { unnamed?: true }) => {
      const service = chosen(given, unnamed);
      await session.admin.retireService(service);
      await session.report(
        { retired: service },
        `Retired ${named(service)}. Its groups and projections hold retention back until they are removed.`,
      );
    });

  define(
    parent,
    'forget [service]',
    'Remove a stopped service from the catalog. Its groups and projections stay, without an owner.',
    ['service forget fax', 'service forget orders --type order.faxed'],
  )
    .addOption(unnamedOption())
    .option('--type <type>', 'forget only that it has published this type')
    .action(async (given: string | undefined, { unnamed, type }: { unnamed?: true; type?: string }) => {
      const service = chosen(given, unnamed);
      if (type === undefined)
        await session.confirm(`Any service can then take the groups and projections of ${named(service)}.`);
      await session.admin.forgetService(service, { type });
      await session.report(
        { forgotten: service, type },
        `Forgot ${type === undefined ? '' : `${type} of `}${named(service)}.`,
      );
    });
}

function describe({ services, types }: Catalog): string {
  if (services.length === 0) return 'No application has booted in this namespace.';
  const older = (schema: number, newest: number) => (schema < newest ? ` (schema ${schema})` : '');
  return paragraphs(
    table(services, {
      service: ({ name }) => named(name),
      state: (service) => state(service.state),
      processes: ({ processes }) => processes,
      seen: ({ lastSeen }) => lastSeen && relative(Date.parse(lastSeen)),
      readers: ({ readers }) => readers.length,
    }),
    types.length > 0 &&
      table(types, {
        topic: ({ topic }) => topic,
        type: ({ type }) => plainText(type),
        schema: ({ schema }) => schema,
        'published by': ({ publishers, schema }) =>
          publishers.map((one) => named(one.service) + older(one.schema, schema)).join(', '),
        'read by': ({ readers, schema }) =>
          readers.map((one) => `${named(one.service)}/${one.name}${older(one.schema, schema)}`).join(', '),
      }),
  );
}
