// The archive's functions. Each does in one round trip what must be atomic, and Postgres keeps their plans. They are part
// of a migration step, so once that is released a change needs a new step.

// Without these settings, a plan made while a table is still empty would be cached, and would scan the whole table.
const SETTINGS = `LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET plan_cache_mode = force_generic_plan`;

/**
 * A condition for the rows of `table` that meet `where` for some `wanted` in the array `values`, with one index probe for
 * each. With `= ANY (…)`, a plan made while the table is small would read all rows of the stream.
 */
const eachOf = (values: string, table: string, where: string) =>
  `ctid = ANY (ARRAY(SELECT (SELECT ctid FROM ${table} WHERE ${where}) FROM unnest(${values}) AS wanted))`;
const tokensNamed = (names: string) => eachOf(names, 'streambus_tokens', 'stream = s.id AND name = wanted');
const schedulesWith = (ids: string) => eachOf(ids, 'streambus_schedules', 'stream = s.id AND id = wanted');

// The next three snippets are inlined into functions that have a `request` and a stream `s`. As separate functions,
// each call would apply SETTINGS again.

/** Locks the request's stream row, which serializes changes to the stream, and makes the commit durable. */
const LOCK_STREAM = `SELECT * INTO s FROM streambus_streams
  WHERE namespace = request->>'namespace' AND topic = request->>'topic' AND partition = (request->>'partition')::integer
  FOR UPDATE;
  PERFORM set_config('idle_in_transaction_session_timeout', '5s', true);
  IF current_setting('synchronous_commit') = 'off' THEN PERFORM set_config('synchronous_commit', 'on', true); END IF`;

/** Returns the stored answer for a resent batch, or 'stale' if a later batch of the same writer has arrived. */
const ANSWER_RESENT = `SELECT CASE WHEN split_part(record, ' ', 2) = request->>'sequence' THEN substr(record, strpos(record, '{'))
    ELSE '{"outcome":"stale"}' END INTO reply
  FROM streambus_tokens WHERE stream = s.id AND name = 'w' || (request->>'writer')
    AND split_part(record, ' ', 2)::bigint >= (request->>'sequence')::bigint;
  IF FOUND THEN RETURN reply; END IF`;

/** Gives a batch's answer, and keeps it for an hour. */
const answer = (fields: string) => `reply := json_build_object(${fields});
  INSERT INTO streambus_tokens
  VALUES (s.id, 'w' || (request->>'writer'), concat_ws(' ', (request->>'now')::bigint + 3600000, request->>'sequence', reply))
  ON CONFLICT (stream, name) DO UPDATE SET record = excluded.record;
  RETURN reply`;

const LOCK = `CREATE FUNCTION streambus_lock(request jsonb) RETURNS streambus_streams ${SETTINGS} AS $$
DECLARE
  s streambus_streams;
BEGIN
  ${LOCK_STREAM};
  RETURN s;
END
$$`;

/** Updates saga instances, given as `[ID, Listing]` (core/sagas/listing.ts). Returns the change in the open count. */
const INSTANCES = `CREATE FUNCTION streambus_note_instances(stream_id integer, changes jsonb, expired_ms bigint) RETURNS bigint ${SETTINGS} AS $$
DECLARE
  ids text[] := ARRAY(SELECT change->>0 FROM jsonb_array_elements(changes) AS change);
  opened bigint;
  ended bigint;
BEGIN
  WITH removed AS (
    DELETE FROM streambus_instances WHERE ${eachOf('ids', 'streambus_instances', 'stream = stream_id AND id = wanted')}
    RETURNING open_ms
  ) SELECT count(open_ms) INTO ended FROM removed;
  WITH added AS (
    INSERT INTO streambus_instances
    SELECT stream_id, change->>0, (change->1->>'open')::bigint, (change->1->>'due')::bigint, (change->1->>'waiting')::bigint
    FROM jsonb_array_elements(changes) AS change WHERE change->1 <> '{}' RETURNING open_ms
  ) SELECT count(open_ms) INTO opened FROM added;
  DELETE FROM streambus_instances WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM streambus_instances WHERE stream + 0 = stream_id AND waiting_ms < expired_ms LIMIT 1000
  ));
  RETURN opened - ended;
END
$$`;

/** The column arguments of `streambus_commit`, in the order in which commit-columns.ts builds them. */
export const COMMIT_COLUMNS = Object.entries({
  keys: 'text',
  expected_versions: 'bigint',
  expected_ids: 'text',
  tokens: 'text',
  token_places: 'integer',
  token_heads: 'text',
  token_tails: 'text',
  key_places: 'integer',
  ranks: 'integer',
  occurred: 'bigint',
  types: 'text',
  entry_keys: 'text',
  payloads: 'text',
  metas: 'text',
  wholes: 'text',
});

/** Takes a `Commit` (core/archiving/commit.ts) as columns, and gives a `CommitReply`. */
const COMMIT = `CREATE FUNCTION streambus_commit(
  request jsonb, ${COMMIT_COLUMNS.map(() => 'text').join(', ')}
) RETURNS text ${SETTINGS} AS $$
DECLARE
${COMMIT_COLUMNS.map(([name, type], at) => `  ${name} ${type}[] := string_to_array($${at + 2}, chr(31), '')::${type}[];`).join('\n')}
  s streambus_streams;
  total integer := cardinality(ranks);
  reply text;
  befores bigint[] := '{}';
  last_ids text[] := '{}';
  as_expected boolean;
  known jsonb := '{}';
  versions bigint[];
  unversioned_added bigint;
  ms bigint;
  seq bigint;
  recorded timestamptz;
  fired text[];
  turned_down text[];
BEGIN
  ${LOCK_STREAM};
  IF s.id IS NULL OR s.copied_after IS NOT NULL OR s.events < (request->>'reached')::bigint THEN
    RETURN '{"outcome":"unready"}';
  END IF;
  ${ANSWER_RESENT};

  IF cardinality(keys) > 0 THEN
    SELECT array_agg(coalesce(last.version, 0) ORDER BY place), array_agg(coalesce(last.id, '') ORDER BY place),
      bool_and(coalesce(asked.version = coalesce(last.version, 0), true) AND coalesce(asked.id = coalesce(last.id, 'none'), true))
    INTO befores, last_ids, as_expected
    FROM unnest(keys, expected_versions, expected_ids) WITH ORDINALITY AS asked (key, version, id, place)
    LEFT JOIN LATERAL (
      SELECT version, id_ms || '-' || id_seq AS id FROM streambus_events
      WHERE key = asked.key COLLATE "C" AND namespace || ' ' || topic = s.namespace || ' ' || s.topic AND version IS NOT NULL
      ORDER BY version DESC LIMIT 1
    ) AS last ON true;
  END IF;
  IF cardinality(tokens) > 0 THEN
    SELECT coalesce(jsonb_object_agg(name, jsonb_build_array(record, (
      SELECT key FROM streambus_events
      WHERE namespace = s.namespace AND topic = s.topic AND partition = s.partition AND left(name, 1) = 'b'
        AND id_ms = substring(record FROM '^\\d+')::bigint AND id_seq = substring(record FROM '-(\\d+)')::bigint
    ))), '{}')
    INTO known FROM streambus_tokens WHERE ${tokensNamed('tokens')};
  END IF;
  IF NOT as_expected OR known <> request->'known' OR (s.unversioned > 0 AND (request->>'allVersioned')::boolean) THEN
    -- No event is stored, so this commit need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true);
    ${answer("'outcome', 'differs', 'versions', befores, 'lastIds', last_ids, 'known', known, 'allVersioned', s.unversioned = 0")};
  END IF;

  IF request->'fired' IS NOT NULL THEN
    fired := ARRAY(SELECT jsonb_array_elements_text(request->'fired'));
    turned_down := ARRAY(SELECT jsonb_array_elements_text(request->'refused'));
    IF (SELECT count(*) FILTER (WHERE NOT refused) FROM streambus_schedules WHERE ${schedulesWith('fired || turned_down')})
      < cardinality(fired || turned_down) THEN
      PERFORM set_config('synchronous_commit', 'off', true);
      RETURN '{"outcome":"gone"}';
    END IF;
    DELETE FROM streambus_schedules WHERE ${schedulesWith('fired')};
    UPDATE streambus_schedules SET refused = true, name = NULL WHERE ${schedulesWith('turned_down')};
    s.scheduled := s.scheduled - cardinality(fired || turned_down);
    s.refused := s.refused + cardinality(turned_down);
  END IF;
  IF request->'instances' IS NOT NULL THEN
    s.open_instances := s.open_instances + streambus_note_instances(s.id, request->'instances', (request->>'expiredMs')::bigint);
  END IF;

  ms := greatest((request->>'now')::bigint, s.passed_ms, split_part(s.through, '-', 1)::bigint);
  seq := CASE WHEN ms = split_part(s.through, '-', 1)::bigint THEN split_part(s.through, '-', 2)::bigint + 1 ELSE 0 END;
  recorded := to_timestamp(ms / 1000::float8);
  SELECT array_agg(coalesce(befores[key_place] + rank, 0) ORDER BY place), count(*) FILTER (WHERE key_place = 0)
  INTO versions, unversioned_added FROM unnest(key_places, ranks) WITH ORDINALITY AS given (key_place, rank, place);
  INSERT INTO streambus_events
    (namespace, topic, partition, position, recorded_at, occurred_at, id_ms, id_seq, version, key, type, data, meta, fields)
  SELECT s.namespace, s.topic, s.partition, s.events + place, recorded, coalesce(to_timestamp(occurred_ms / 1000::float8), recorded),
    ms, seq + place - 1, nullif(versions[place], 0), given.key, given.type, given.data, given.meta, given.fields
  FROM unnest(occurred, types, entry_keys, payloads, metas, wholes) WITH ORDINALITY AS given (occurred_ms, type, key, data, meta, fields, place);
  IF known <> '{}' THEN
    DELETE FROM streambus_tokens
    WHERE ${tokensNamed('ARRAY(SELECT given.name FROM unnest(tokens, token_places) AS given (name, place) WHERE place IS NOT NULL)')};
  END IF;
  IF cardinality(tokens) > 0 THEN
    INSERT INTO streambus_tokens SELECT s.id, given.name, concat(head, ms, '-', seq + place - 1, ' ', versions[place], tail)
    FROM unnest(tokens, token_places, token_heads, token_tails) AS given (name, place, head, tail) WHERE place IS NOT NULL;
  END IF;
  UPDATE streambus_streams SET events = s.events + total, unversioned = s.unversioned + unversioned_added,
    first = coalesce(s.first, CASE WHEN total > 0 THEN ms || '-' || seq END),
    through = CASE WHEN total > 0 THEN ms || '-' || (seq + total - 1) ELSE s.through END,
    scheduled = s.scheduled, refused = s.refused, open_instances = s.open_instances
  WHERE namespace = s.namespace AND topic = s.topic AND partition = s.partition;
  ${answer("'outcome', 'committed', 'after', s.through, 'before', s.events, 'ms', ms, 'sequence', seq, 'versions', befores")};
END
$$`;

/** Takes the `changes` of `ArchivedSchedules.change` in order. */
const SCHEDULE = `CREATE FUNCTION streambus_schedule(request jsonb) RETURNS text ${SETTINGS} AS $$
DECLARE
  s streambus_streams := streambus_lock(request);
  now_ms bigint := request->>'now';
  ms bigint := greatest(now_ms, split_part(s.last_schedule, '-', 1)::bigint);
  seq bigint := CASE WHEN ms = split_part(s.last_schedule, '-', 1)::bigint THEN split_part(s.last_schedule, '-', 2)::bigint ELSE -1 END;
  earliest bigint := (SELECT min(due_ms) FROM streambus_schedules WHERE stream + 0 = s.id AND NOT refused);
  is_earliest boolean := false;
  receipts json[] := '{}';
  reply text;
  change record;
  new_id text;
  affected bigint;
BEGIN
  IF s.id IS NULL OR (s.copied_after IS NOT NULL) <> (request->'takingOver' IS NOT NULL) THEN RETURN '{"outcome":"unready"}'; END IF;
  ${ANSWER_RESENT};
  FOR change IN SELECT * FROM jsonb_to_recordset(request->'changes')
    AS given ("dueMs" bigint, record text, name text, token text, "forMs" bigint, id text, refused boolean)
  LOOP
    new_id := CASE WHEN change.token IS NOT NULL THEN (
      SELECT split_part(record, ' ', 2) FROM streambus_tokens
      WHERE stream = s.id AND name = change.token AND split_part(record, ' ', 1)::bigint > now_ms
    ) END;
    IF new_id IS NOT NULL THEN
      receipts := receipts || json_build_array(new_id, true);
      CONTINUE;
    END IF;
    IF change.name IS NOT NULL THEN
      DELETE FROM streambus_schedules WHERE name = change.name AND stream = s.id;
      GET DIAGNOSTICS affected = ROW_COUNT;
      s.scheduled := s.scheduled - affected;
    END IF;
    IF change."dueMs" IS NOT NULL THEN
      IF change.id IS NULL THEN seq := seq + 1; END IF;
      new_id := coalesce(change.id, ms || '-' || seq);
      INSERT INTO streambus_schedules (stream, id, due_ms, refused, name, token, record)
      VALUES (s.id, new_id, change."dueMs", change.refused IS TRUE, change.name, change.token, change.record) ON CONFLICT DO NOTHING;
      GET DIAGNOSTICS affected = ROW_COUNT;
      IF change.refused THEN s.refused := s.refused + affected; ELSE s.scheduled := s.scheduled + affected; END IF;
      is_earliest := is_earliest OR earliest IS NULL OR change."dueMs" < earliest;
    END IF;
    IF change."forMs" IS NOT NULL THEN
      INSERT INTO streambus_tokens VALUES (s.id, change.token, concat_ws(' ', now_ms + change."forMs", new_id, 0))
      ON CONFLICT (stream, name) DO UPDATE SET record = excluded.record;
    END IF;
    receipts := receipts || json_build_array(coalesce(new_id, '0-0'), false);
  END LOOP;
  UPDATE streambus_streams SET scheduled = s.scheduled, refused = s.refused,
    last_schedule = CASE WHEN seq < 0 THEN s.last_schedule ELSE ms || '-' || seq END
  WHERE namespace = s.namespace AND topic = s.topic AND partition = s.partition;
  ${answer("'outcome', 'committed', 'receipts', receipts, 'earliest', is_earliest")};
END
$$`;

/** Removes the schedule `id` and frees its token. Gives 'yes' also for a resend of the `call` that did so. */
const CANCEL = `CREATE FUNCTION streambus_cancel(request jsonb) RETURNS text ${SETTINGS} AS $$
DECLARE
  s streambus_streams := streambus_lock(request);
  removed streambus_schedules;
BEGIN
  IF EXISTS (SELECT FROM streambus_tokens WHERE stream = s.id AND name = 'c' || (request->>'call')) THEN RETURN 'yes'; END IF;
  DELETE FROM streambus_schedules WHERE stream = s.id AND id = request->>'id' RETURNING * INTO removed;
  IF NOT FOUND THEN RETURN 'no'; END IF;
  -- Once the token has expired, a later schedule may hold it.
  DELETE FROM streambus_tokens WHERE stream = s.id AND name = removed.token AND split_part(record, ' ', 2) = removed.id;
  INSERT INTO streambus_tokens VALUES (s.id, 'c' || (request->>'call'), ((extract(epoch FROM now())::bigint + 3600) * 1000)::text);
  UPDATE streambus_streams SET scheduled = scheduled - (NOT removed.refused)::integer, refused = refused - removed.refused::integer
  WHERE namespace = s.namespace AND topic = s.topic AND partition = s.partition;
  RETURN 'yes';
END
$$`;

/**
 * For each ask, `{ namespace, topic, partition, key, first, back, most, bytes, token? }`: a row without `data` that has the
 * key's version and, as JSON in `meta`, the state of its stream and the token's record. Then its entries from version
 * `first` on. Being STABLE, it sees one moment throughout.
 */
const KEY_PAGES = `CREATE FUNCTION streambus_key_pages(asks jsonb)
RETURNS TABLE (ask text, id text, type text, data text, version text, meta text, fields text) STABLE ${SETTINGS} AS $$
DECLARE
  asked record;
  entry record;
  page refcursor;
  place text;
  given_bytes bigint;
BEGIN
  FOR asked IN SELECT * FROM jsonb_to_recordset(asks)
    AS given (ask text, namespace text, topic text, partition integer, key text, first bigint, back boolean, most integer,
      bytes integer, token text)
  LOOP
    place := asked.namespace || ' ' || asked.topic;
    RETURN QUERY SELECT asked.ask, NULL, NULL, NULL,
      (SELECT e.version FROM streambus_events AS e
        WHERE e.key = asked.key COLLATE "C" AND e.namespace || ' ' || e.topic = place AND e.version IS NOT NULL
        ORDER BY e.version DESC LIMIT 1)::text,
      json_build_object('through', s.through, 'trimmed', s.trimmed > 0, 'unindexed', s.unversioned,
        'reached', CASE WHEN s.copied_after IS NULL THEN s.events END,
        'record', CASE WHEN asked.token IS NOT NULL THEN
          (SELECT t.record FROM streambus_tokens AS t WHERE t.stream = s.id AND t.name = asked.token) END,
        'foreign', (SELECT e.id_ms || '-' || e.id_seq FROM streambus_events AS e
          WHERE e.key = asked.key COLLATE "C" AND e.namespace || ' ' || e.topic = place AND e.version IS NULL
          ORDER BY e.version LIMIT 1))::text, NULL
    FROM streambus_streams AS s WHERE s.namespace = asked.namespace AND s.topic = asked.topic AND s.partition = asked.partition;
    IF asked.back THEN
      OPEN page FOR SELECT * FROM streambus_events AS e
      WHERE e.key = asked.key COLLATE "C" AND e.namespace || ' ' || e.topic = place AND e.version <= asked.first
      ORDER BY e.version DESC LIMIT asked.most;
    ELSE
      OPEN page FOR SELECT * FROM streambus_events AS e
      WHERE e.key = asked.key COLLATE "C" AND e.namespace || ' ' || e.topic = place AND e.version >= asked.first
      ORDER BY e.version LIMIT asked.most;
    END IF;
    given_bytes := 0;
    WHILE given_bytes < asked.bytes LOOP
      FETCH page INTO entry;
      EXIT WHEN NOT FOUND;
      ask := asked.ask; id := entry.id_ms || '-' || entry.id_seq; type := entry.type; data := entry.data;
      version := entry.version; meta := entry.meta; fields := entry.fields;
      given_bytes := given_bytes + coalesce(octet_length(fields), octet_length(data) + coalesce(octet_length(meta), 0));
      RETURN NEXT;
    END LOOP;
    CLOSE page;
  END LOOP;
END
$$`;

/** Takes a list of `GroupSave` (core/archiving/ports.ts), and gives for each whether it was stored. */
const SAVE_GROUPS = `CREATE FUNCTION streambus_save_groups(space text, saves jsonb) RETURNS text ${SETTINGS} AS $$
DECLARE
  save record;
  stream_id integer;
  names text[];
  stored boolean[] := '{}';
BEGIN
  IF current_setting('synchronous_commit') = 'off' THEN PERFORM set_config('synchronous_commit', 'on', true); END IF;
  FOR save IN SELECT * FROM jsonb_to_recordset(saves)
    AS given (topic text, partition integer, name text, after text, revision text, place text, record text, whole boolean, rows jsonb)
  LOOP
    stream_id := (SELECT id FROM streambus_streams WHERE namespace = space AND topic = save.topic AND partition = save.partition);
    IF save.after IS NULL THEN
      INSERT INTO streambus_groups SELECT stream_id, save.name, save.revision, save.place, save.record
      WHERE stream_id IS NOT NULL ON CONFLICT DO NOTHING;
    ELSE
      UPDATE streambus_groups SET revision = save.revision, place = save.place, record = coalesce(save.record, record)
      WHERE stream = stream_id AND name = save.name AND revision = save.after;
    END IF;
    stored := stored || FOUND;
    CONTINUE WHEN NOT FOUND;
    IF save.whole THEN
      DELETE FROM streambus_group_rows WHERE stream = stream_id AND group_name = save.name;
    ELSE
      names := ARRAY(SELECT pair->>0 FROM jsonb_array_elements(save.rows) AS pair);
      DELETE FROM streambus_group_rows
      WHERE ${eachOf('names', 'streambus_group_rows', 'stream = stream_id AND group_name = save.name AND name = wanted')};
    END IF;
    INSERT INTO streambus_group_rows
    SELECT stream_id, save.name, pair->>0, pair->>1 FROM jsonb_array_elements(save.rows) AS pair WHERE pair->>1 IS NOT NULL;
  END LOOP;
  RETURN to_json(stored);
END
$$`;

export const ARCHIVE_FUNCTIONS = [LOCK, INSTANCES, COMMIT, SCHEDULE, CANCEL, KEY_PAGES, SAVE_GROUPS];
