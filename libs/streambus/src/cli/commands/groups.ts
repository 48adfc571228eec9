import type { Command } from 'commander';
import { relative, roughly } from '../../core/reporting/duration.js';
import { plural } from '../../core/reporting/plural.js';
import type { BackfillOptions } from '../../ops/groups/backfill.js';
import type { PageQuery } from '../../ops/groups/paging.js';
import { RecordedGroup } from '../../ops/groups/recorded-group.js';
import { clip, paragraphs, table } from '../format.js';
import { withProgress } from '../progress.js';
import type { Session } from '../session.js';
import { afterOption, appOption, bound, checkEventRefs, define, limitOption } from '../usage.js';

export function addGroupCommands(program: Command, session: Session): void {
  addListings(program, session);
  addControls(program, session);
  addRemovals(program, session);
}

function addListings(program: Command, session: Session): void {
  define(program, 'pending <group>', 'List the events that a group has fetched and not finished.', ['pending billing'])
    .addOption(limitOption(50))
    .addOption(afterOption())
    .action(async (group: string, query: PageQuery) => {
      const entries = await session.admin.pending(group, query);
      if (entries.length === 0) return session.report(entries, 'Nothing is pending.');
      return session.print(entries, () =>
        paragraphs(
          table(entries, {
            event: (entry) => entry.ref,
            owner: (entry) => entry.owner || '(handed back)',
            idle: (entry) => roughly(entry.idleMs),
            deliveries: (entry) => entry.deliveries,
          }),
          entries.length === query.limit && `For the next page, add --after ${entries.at(-1)!.ref}`,
        ),
      );
    });

  define(program, 'retries <group>', 'List the events that wait for a retry, the earliest due first.', [
    'retries billing',
  ])
    .addOption(limitOption(50))
    .action(async (group: string, query: PageQuery) => {
      const retries = await session.admin.retries(group, query);
      return session.list(retries, 'Nothing waits for a retry.', {
        event: (retry) => retry.ref,
        type: (retry) => retry.type,
        key: ({ key }) => key && clip(key, 40),
        attempts: (retry) => retry.attempts,
        due: (retry) => relative(retry.dueAt),
        error: (retry) => clip(retry.error, 100),
      });
    });

  define(program, 'recent <group>', 'List the events that a group has just completed. Under load it is a sample.', [
    'recent billing --limit 5',
  ])
    .addOption(limitOption(20))
    .action(async (group: string, query: PageQuery) => {
      const events = await session.admin.recent(group, query);
      return session.list(events, 'Nothing has been completed.', {
        event: (event) => event.ref,
        type: (event) => event.type,
        key: (event) => event.key,
        'business ID': (event) => event.businessId,
        completed: (event) => relative(event.at),
      });
    });
}

function addControls(program: Command, session: Session): void {
  define(
    program,
    'pause <group>',
    'Stop a group on every pod. Running handlers finish, and a restart does not resume it.',
    ['pause billing'],
  ).action(async (group: string) => {
    await session.admin.pause(group);
    await session.report({ group, paused: true }, `Paused ${group}. To go on: streambus resume ${group}`);
  });

  define(program, 'resume <group>', 'Let a paused group go on.', ['resume billing']).action(async (group: string) => {
    await session.admin.resume(group);
    await session.report({ group, paused: false }, `Resumed ${group}.`);
  });

  const breaker = define(program, 'breaker', "Close a group's breaker.", ['breaker close billing']);
  define(breaker, 'close <group>', 'Close an open breaker without waiting for a probe.', [
    'breaker close billing',
  ]).action(async (group: string) => {
    const closed = await session.admin.closeBreaker(group);
    await session.report(
      { group, closed },
      closed ? `Closed the breaker of ${group}.` : `The breaker of ${group} was not open.`,
    );
  });

  define(
    program,
    'cancel <group> <id>',
    "Drop a group's waiting event, or abort its running one. A handler that ignores its signal and returns has still succeeded.",
    ['cancel billing 1766692800000-0'],
  ).action(async (group: string, id: string) => {
    checkEventRefs([id]);
    await session.confirm(`Group "${group}" will never finish the event ${id}.`);
    const cancelled = await session.admin.cancel(group, id);
    if (!cancelled) session.exitCode = 1;
    await session.report({ cancelled }, cancelled ? `Cancelled ${id}.` : `${id} is neither waiting nor running.`);
  });

  define(program, 'backfill <group>', 'Give a group the past events of a type from before it handled that type.', [
    'backfill billing --type order.refunded --from 2026-01-01T00:00:00Z',
  ])
    .requiredOption('--type <type>', 'an event type that the group handles')
    .option('--from <bound>', 'begin at an ID or an ISO time with its zone', bound('from'))
    .addOption(appOption('for a topic with a "decode" function'))
    .action(async (group: string, { app, ...options }: BackfillOptions & { app?: string }) => {
      const admin = await session.adminOf(app, []);
      const result = await withProgress('Backfilling', 'events', (progress) =>
        admin.backfill(group, { ...options, onProgress: ({ read, total }) => progress.update(read, total) }),
      );
      await session.report(result, `Queued ${plural(result.queued, 'event')} for ${group}, of ${result.read} read.`);
    });
}

function addRemovals(program: Command, session: Session): void {
  const parent = define(program, 'group', 'Move or remove a group, or make it skip an event type.', [
    'group remove old-mailer',
  ]);
  define(
    parent,
    'seek <group>',
    'Move a paused group backward or forward. Its unfinished events and dead letters are dropped. Business IDs in its ledger still count as duplicates.',
    ['group seek billing --to 2026-01-31T09:00:00Z', 'group seek billing --to +'],
  )
    .requiredOption(
      '--to <bound>',
      'its next event: an ID, an ISO time with its zone, - for the start or + for the end',
      bound('from'),
    )
    .action(async (group: string, { to }: { to: string }) => {
      await session.confirm(
        `Group "${group}" will treat every event before ${to} as finished, and drop its unfinished events and dead letters.`,
      );
      await session.report(await session.admin.seek(group, to), `Moved ${group}. To go on: streambus resume ${group}`);
    });

  define(
    parent,
    'remove <group>',
    'Remove an abandoned group, so that it stops holding retention back. Its ledger and dead letters go too. Refused while a process runs it.',
    ['group remove old-mailer'],
  ).action(async (group: string) => {
    // A renamed group also answers to its first name.
    const found = await RecordedGroup.find(session.admin.env, group);
    const rows = (await session.admin.status()).groups.filter(({ name }) => name === found.name);
    const unfinished = rows.reduce((sum, row) => sum + row.lag + row.pending + row.waiting, 0);
    const dead = rows.reduce((sum, row) => sum + row.dead, 0);
    const losses = `${plural(unfinished, 'unfinished event')} and ${plural(dead, 'dead letter')}`;
    await session.confirm(`This removes group "${group}" with its ledger, ${losses}.`);
    await session.admin.removeGroup(group);
    await session.report({ removed: group }, `Removed group ${group}.`);
  });

  define(parent, 'remove-type <group> <type>', 'Make a group skip an event type. Deploy without its handler first.', [
    'group remove-type billing order.quoted',
  ]).action(async (group: string, type: string) => {
    await session.confirm(
      `Group "${group}" will pass over all ${type} events, waiting ones too. With a topic's last type, its place, ledger and dead letters there go as well.`,
    );
    await session.admin.removeType(group, type);
    await session.report({ group, removed: type }, `Group ${group} no longer handles ${type}.`);
  });
}
