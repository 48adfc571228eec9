// Which files the smaller runs leave out, as patterns of paths below test/. `npm test` leaves out none.
export const LEFT_OUT = {
  all: [],
  // Those with child processes, clusters, packing, a browser or a compiler, the long property tests, and Postgres's own.
  quick: [
    '(archive|browser|chaos|cli|compatibility|costs|cqrs|dashboard|docs|format|model|package|postgres|services|shop|tooling|topologies|views)/',
    'changing/marker',
    'consuming/(bounds|crashes|deploys|model|shutdown)',
    'event-store/(race|builds)',
    'fitting/recipes',
    'flow/kills',
    'log/cluster',
    'messaging/schedule',
    'sagas/(operating|test-kit|time)',
    'projecting/(kills|model)',
    'publishing/ways-in',
    'retention/trim',
    // And the slowest of the rest, to keep the run near a minute. Each of their folders keeps other files.
    'changing/keys',
    'event-store/turns',
    'consuming/(foreign-entries|isolation|retries)',
    'core/validation-plan',
    'flow/(breaker|fairness|rate-limit|tenants)',
    'log/archived',
    'messaging/recurring',
    'projecting/(activation|admin|appends|deploys|generations|memory|own-tables|replay|store-contract)',
    'publishing/network',
  ],
  // Those that bring their own servers, or give a server nothing to do that the others do not.
  servers: [
    '(browser|chaos|cli|compatibility|core|costs|cqrs|dashboard|docs|fitting|model|package|postgres|shop|testing|tooling|topologies)/',
    'consuming/(bounds|priority|wiring)',
    'event-store/(race|builds)',
    'flow/kills',
    'log/cluster',
    'messaging/enhancers',
    'monitoring/',
    'projecting/(kills|model|own-tables|ranges)',
    'sagas/(test-kit|time)',
    'services/(asyncapi|processes)',
    'views/(hosts|live|queries)',
  ],
};
