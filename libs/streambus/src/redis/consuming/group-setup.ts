import type { Logger } from 'pino';
import type { Handler } from '../../core/consuming/group-definition.js';
import { configError } from '../../core/errors.js';
import { previousId } from '../../core/log/stream-id.js';
import type { GroupStream } from './group-stream.js';

interface SetupReply {
  outcome: 'present' | 'created' | 'recreated' | 'needs-from';
  types: Record<string, string>;
}

/** Creates a group on one stream, and again whenever Redis has lost it. */
export class GroupSetup {
  /** Every type on the group's list when this process last looked, so that a flush takes no other process's types off it. */
  private listed: Record<string, string> | undefined;

  constructor(
    private readonly target: GroupStream,
    private readonly handlers: ReadonlyMap<string, Handler>,
    private readonly from: string | undefined,
    /** It gets from the archive what Redis has trimmed, so retention need not wait for it. */
    private readonly readsArchive: boolean,
    private readonly logger: Logger,
  ) {}

  /** `recorded` says that the registry knows the group on this topic. Says whether the group is new to the stream. */
  async ensure(recorded = false): Promise<boolean> {
    const { target, from } = this;
    const own = Object.fromEntries(
      [...this.handlers.values()].flatMap((handler) =>
        handler.definition.names.map((name) => [name, flagsOf(handler)]),
      ),
    );
    const request = {
      existed: recorded || this.listed !== undefined,
      from: from === undefined ? undefined : positionOf(from),
    };
    const reply = await target.json<SetupReply>('consuming/create-group', {
      ...request,
      types: own,
      readsArchive: this.readsArchive,
      formerTypes: this.listed,
    });
    if (reply.outcome === 'needs-from') {
      throw configError(
        'bad-option',
        `Group "${target.group}" is new to topic "${target.stream.topic.name}", which has events over a day old. ` +
          `Say in @ConsumerGroup whether it should handle them (from: 'start') or not (from: 'now').`,
      );
    }
    if (reply.outcome === 'recreated')
      this.logger.error('The group was missing from Redis, and has been created again without skipping events');
    this.listed = reply.types;
    return reply.outcome === 'created';
  }
}

/** What the fetch script cannot find in an entry that another program wrote: a key, a business ID, the handler's own ID. */
function flagsOf({ definition, businessIdOf }: Handler): string {
  return `${definition.keyOf ? 'k' : ''}${definition.businessIdOf ? 'b' : ''}${businessIdOf ? 'h' : ''}`;
}

function positionOf(from: string): string {
  if (from === 'now') return '$';
  return from === 'start' ? '0-0' : previousId(from);
}
