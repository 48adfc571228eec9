import { type Command, Option } from 'commander';
import { exactly } from '../../core/reporting/duration.js';
import { MAX_PARTITIONS } from '../../core/topic.js';
import type { TopicChanges } from '../../ops/topics/topic-admin.js';
import type { TopicStatus } from '../../ops/topics/topic-status.js';
import { grid } from '../format.js';
import type { Session } from '../session.js';
import { define, durationWithUnit, UsageError, wholeNumber } from '../usage.js';

const CLEARABLE: Record<string, keyof TopicChanges> = {
  'max-age': 'maxAge',
  'max-length': 'maxLength',
  dedup: 'dedup',
  stream: 'stream',
  'key-field': 'keyField',
  'default-type': 'defaultType',
  decoded: 'decoded',
  'event-sourced': 'eventSourced',
};

export function addTopicCommands(program: Command, session: Session): void {
  const parent = define(program, 'topic', "Change a topic's recorded options.", ['topic set clicks --max-age 30d']);

  define(
    parent,
    'set <topic>',
    "Change a topic's recorded options. Change them in each service that states them too.",
    ['topic set clicks --max-age 30d --dedup 1d', 'topic set clicks --clear max-age max-length'],
  )
    .option('--max-age <duration>', 'trim older events, such as 30d', durationWithUnit)
    .option('--max-length <n>', 'trim the oldest events beyond this many', wholeNumber(1))
    .option('--dedup <duration>', 'how long publishing remembers a business ID', durationWithUnit)
    .option('--partitions <n>', 'only while the topic has never held an event', wholeNumber(1, MAX_PARTITIONS))
    .option('--stream <key>', "the Redis key of another program's stream; only while the topic is unused")
    .option('--key-field <field>', "the field with the key, in another program's entries")
    .option('--default-type <type>', 'the type of entries that state none')
    .addOption(new Option('--clear <option...>', 'return options to their defaults').choices(Object.keys(CLEARABLE)))
    .action(async (topic: string, { clear = [], ...changes }: TopicChanges & { clear?: string[] }) => {
      const both = clear.find((option) => CLEARABLE[option]! in changes);
      if (both) throw new UsageError(`Set or clear ${both}, not both.`);
      if (clear.length + Object.keys(changes).length === 0)
        throw new UsageError('Name an option to change. See --help.');
      if (changes.maxAge || changes.maxLength) {
        await session.confirm(`Events of topic "${topic}" beyond this limit will be deleted once they have been read.`);
      }
      const cleared = Object.fromEntries(clear.map((option) => [CLEARABLE[option]!, null]));
      const status = await session.admin.setTopic(topic, { ...changes, ...cleared });
      await session.print(status, () => render(status));
    });
}

function render({ name, options }: TopicStatus): string {
  const time = (duration: number | undefined) => duration && exactly(duration);
  return grid([
    ['topic', name],
    ['max-age', time(options.maxAgeMs)],
    ['max-length', options.maxLength?.toLocaleString('en')],
    ['dedup', time(options.dedupMs)],
    ['partitions', options.partitions?.toString()],
    ['stream', options.stream],
    ['key-field', options.keyField],
    ['default-type', options.defaultType],
  ]);
}
