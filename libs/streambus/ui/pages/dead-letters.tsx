import { useState } from 'preact/hooks';
import { plainText } from '../../src/core/reporting/plain-text.js';
import { plural } from '../../src/core/reporting/plural.js';
import { type Input, type Output, readOnly } from '../api.js';
import { useQuery } from '../query.js';
import { Loaded, Text, When } from '../parts/basics.js';
import { Event, nameOf } from '../parts/event.js';
import { ASKED, cursor, Filter, Paged } from '../parts/listing-controls.js';
import { LetterStack, Release, ReleaseListed } from '../parts/remedies.js';
import { PAGE_SIZE, Table } from '../parts/table.js';
import { amended, href, listed, route, setListed } from '../route.js';

type Choice = Input<'survey'>;

export function DeadLetters({ group, holding }: { group: string; holding?: true }) {
  const { type, key, error, wholeError } = route();
  const [edited, setEdited] = useState(false);
  const filter = { type, key, error, wholeError, holding };
  return (
    <>
      <div class="toolbar">
        <Filter fields={{ type: 'Type', key: 'Key', error: 'Error contains' }} onEdit={setEdited} />
        {wholeError && (
          <span>
            With exactly the error <Text>{`"${wholeError}"`}</Text>.{' '}
            <a href={amended({ wholeError: '', after: '' })}>Show all</a>
          </span>
        )}
        <div class="actions">
          {edited ? (
            <span class="muted">Press Enter to apply the filter.</span>
          ) : (
            <Matching group={group} filter={filter} />
          )}
        </div>
      </div>
      <Letters group={group} filter={filter} />
    </>
  );
}

/** A filter in words. Empty for none. */
function conditionsOf({ type, key, error, wholeError }: Choice['filter']): string {
  const conditions = [
    type && `type "${type}"`,
    key && `key "${key}"`,
    error && `"${error}" in the error`,
    wholeError && `the error "${wholeError}"`,
  ];
  return conditions.filter(Boolean).join(' and ');
}

function Matching({ group, filter }: Choice) {
  const conditions = conditionsOf(filter);
  return (
    <Loaded query={useQuery('survey', { group, filter })}>
      {(shown) => {
        const letters = plural(shown.count, 'dead letter');
        const subject = `${letters}${filter.holding ? ' holding a key' : ''}${conditions && ` with ${conditions}`}`;
        return (
          shown.count > 0 && (
            <>
              <span class="muted">{letters}</span>
              <Release
                group={group}
                letters={filter}
                shown={shown}
                scope={conditions ? 'matching' : 'all'}
                subject={subject}
              />
            </>
          )
        );
      }}
    </Loaded>
  );
}

function Letters({ group, filter }: Choice) {
  const query = useQuery('deadLetters', { group, filter, after: cursor(), limit: ASKED });
  const chosen = (query.data ?? []).slice(0, PAGE_SIZE).filter(({ ref }) => listed('ticked').includes(ref));
  return (
    <>
      <Paged query={query} cursorOf={({ ref }) => ref}>
        {(letters) => (
          <Table<Output<'deadLetters'>[number]>
            rows={letters}
            keyOf={({ ref }) => ref}
            empty={
              conditionsOf(filter) ? 'No dead letter matches.' : filter.holding ? 'No key is held.' : 'No dead letters.'
            }
            columns={{
              ...(!readOnly && {
                _Select: (letter) => (
                  <input
                    type="checkbox"
                    aria-label={plainText(`Select ${nameOf(letter)}`)}
                    checked={chosen.includes(letter)}
                    onChange={({ currentTarget }) => setListed('ticked', letter.ref, currentTarget.checked)}
                  />
                ),
              }),
              _Event: (letter) => (
                <Event event={letter}>
                  <LetterStack group={group} of={letter.ref} />
                </Event>
              ),
              Error: ({ error }) => (
                <div class="clamp cause">
                  <Text>{error}</Text>
                </div>
              ),
              Attempts: ({ attempts }) => attempts,
              'Held behind': ({ holdsKey, waiting }) => (holdsKey ? waiting : '–'),
              Died: ({ at }) => <When time={at} />,
              _Actions: (letter) => (
                <div class="actions">
                  <ReleaseListed group={group} letters={[letter]} />
                </div>
              ),
            }}
          />
        )}
      </Paged>
      {chosen.length > 0 && (
        <div class="toolbar selection">
          <b>{chosen.length} selected</b>
          <div class="actions">
            <ReleaseListed group={group} letters={chosen} scope="selected" />
          </div>
        </div>
      )}
    </>
  );
}

export function Errors({ group }: { group: string }) {
  return (
    <Loaded query={useQuery('errors', { group })}>
      {(errors) => (
        <Table
          rows={errors}
          keyOf={({ error }) => JSON.stringify(error)}
          empty="No dead letters."
          columns={{
            Error: ({ error }) =>
              error === null ? (
                'All other errors'
              ) : (
                <a href={href('group', { name: group, wholeError: error })}>
                  <Text>{error}</Text>
                </a>
              ),
            'Dead letters': ({ count }) => count,
          }}
        />
      )}
    </Loaded>
  );
}
