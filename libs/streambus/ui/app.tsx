import { useEffect, useRef, useState } from 'preact/hooks';
import { type ApiError, hasToken, readOnly, signIn, type Status } from './api.js';
import { figure, total } from './format.js';
import { type Reading, useReadings } from './history.js';
import { AuditPage } from './pages/audit.js';
import { DoctorPage } from './pages/doctor.js';
import { GroupPage } from './pages/group.js';
import { MapPage } from './pages/map.js';
import { Overview } from './pages/overview.js';
import { ProjectionsPage } from './pages/projections.js';
import { SagasPage } from './pages/sagas.js';
import { ScheduledPage } from './pages/scheduled.js';
import { TracePage } from './pages/trace.js';
import { Consent, Toast } from './parts/actions.js';
import { Badge, Loaded, onFields, Problem } from './parts/basics.js';
import { Diagnosed } from './parts/findings.js';
import { useQuery, useTicks } from './query.js';
import { href, type Route, useRoute } from './route.js';
import { placeOf } from './scroll.js';

export function App() {
  const route = useRoute();
  const query = useQuery('status', {}, 1_000);
  const diagnosis = useQuery('doctor', {});
  const readings = useReadings(query.data);
  useTicks();
  const main = useRef<HTMLElement>(null);
  const place = placeOf(route);
  const shown = useRef(place);
  const namespace = query.data?.namespace;
  useEffect(() => {
    if (namespace) document.title = `${namespace} · streambus`;
  }, [namespace]);
  useEffect(() => {
    if (shown.current === place) return;
    shown.current = place;
    main.current?.focus({ preventScroll: true });
  }, [place]);

  if (query.error?.code === 'TOKEN_NEEDED') return <SignIn refusal={query.error} />;
  return (
    <div class="shell">
      <Sidebar status={query.data} route={route} current={!query.error && !query.stale} />
      <main ref={main} tabIndex={-1}>
        <Loaded query={query}>
          {(status) => (
            <Diagnosed.Provider key={place} value={diagnosis}>
              <Page status={status} readings={readings} route={route} />
            </Diagnosed.Provider>
          )}
        </Loaded>
      </main>
      <Consent />
      <Toast place={place} />
    </div>
  );
}

function Page(props: { status: Status; readings: Reading[]; route: Route }) {
  switch (props.route.page) {
    case 'group':
      return <GroupPage {...props} />;
    case 'trace':
      return <TracePage {...props} />;
    case 'projections':
      return <ProjectionsPage {...props} />;
    case 'scheduled':
      return <ScheduledPage {...props} />;
    case 'sagas':
      return <SagasPage {...props} />;
    case 'map':
      return <MapPage {...props} />;
    case 'audit':
      return <AuditPage />;
    case 'doctor':
      return <DoctorPage />;
    default:
      return <Overview {...props} />;
  }
}

function Sidebar({ status, route, current }: { status: Status | undefined; route: Route; current: boolean }) {
  const { groups = [], projections = [] } = status ?? {};
  const link = (title: string, page: string, alarm?: { count: number; what: string }, name?: string) => (
    <a
      key={page + name}
      href={href(page, name ? { name } : {})}
      aria-current={
        page === (route.page ?? 'overview') && (page !== 'group' || name === route.name) ? 'page' : undefined
      }
    >
      <span>{title}</span>
      {alarm && alarm.count > 0 && (
        <span class="badge bad" title={alarm.what}>
          {figure(alarm.count)}
        </span>
      )}
    </a>
  );
  const deadOf = (group: string) =>
    total(
      groups.filter(({ name }) => name === group),
      'dead',
    );
  return (
    <aside>
      <p class="brand">
        <svg viewBox="0 0 24 24" aria-hidden="true">
          <path d="M3 6h12M19 6h2M3 12h4M11 12h10M3 18h9M16 18h5" />
        </svg>
        streambus
      </p>
      <Search />
      <nav aria-label="Pages" class={current || !status ? undefined : 'stale'}>
        {link('Overview', 'overview')}
        {link('Map', 'map')}
        {link('Projections', 'projections', {
          count: projections.filter(({ error }) => error).length,
          what: 'Stalled',
        })}
        {link('Scheduled', 'scheduled')}
        {status?.sagas && link('Sagas', 'sagas')}
        {link('Doctor', 'doctor')}
        {link('Audit log', 'audit')}
        {groups.length > 0 && <p class="muted">Groups</p>}
        {[...new Set(groups.map(({ name }) => name))].map((name) =>
          link(name, 'group', { count: deadOf(name), what: 'Dead letters' }, name),
        )}
      </nav>
      <footer>
        <b>{status?.namespace}</b>
        {readOnly && <Badge state="read-only" />}
        <Badge state={current ? 'live' : 'not current'} />
      </footer>
    </aside>
  );
}

function Search() {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== '/' || (event.target as Element).matches('input:not([type=checkbox])')) return;
      event.preventDefault();
      input.current!.focus();
      input.current!.select();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  return (
    <form role="search" onSubmit={onFields(({ key }) => (location.hash = href('trace', { key: key! })))}>
      <input
        ref={input}
        name="key"
        required
        autocomplete="off"
        aria-label="Search for a key, ID, name or error"
        aria-keyshortcuts="/"
        placeholder="Key, ID, name or error"
      />
      <kbd aria-hidden="true">/</kbd>
    </form>
  );
}

function SignIn({ refusal }: { refusal: ApiError }) {
  // The refusal that stood when the token was given says nothing of it.
  const [earlier, setEarlier] = useState<ApiError>();
  const submit = onFields(({ token }) => {
    setEarlier(refusal);
    signIn(token!.trim());
  });
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current!.focus(), []);
  return (
    <main class="sign-in">
      <form class="card body" onSubmit={submit}>
        <h1>streambus</h1>
        {hasToken() && refusal !== earlier && <Problem>That is not this dashboard's token.</Problem>}
        <label>
          Token <input ref={input} name="token" type="password" pattern="[ -~]+" required />
        </label>
        <button class="primary">Open the dashboard</button>
      </form>
    </main>
  );
}
