import { configError, type StreamBusError } from '../errors.js';
import { type BuildRecord, type ReaderRecord, runBy, typesRead } from './build.js';
import { type Contents, describeService, type StoredBuild, UNNAMED } from './contents.js';
import { isSameType } from './type-shape.js';

/** A reader that two live builds both run, where at least one names no service, so they may be two applications. */
export interface Sharing {
  reader: ReaderRecord;
  other: StoredBuild;
  /** The builds are plainly too different to be one application. */
  isPlain: boolean;
}

const NAME_THEM = 'Give one of them another name, and each application its own "service"';

/** Why a build must not boot, if one of its readers is another service's. */
export function ownerFault(service: string, build: BuildRecord, { owners }: Contents): StreamBusError | undefined {
  const isOthers = ({ record }: { record: string }) => (owners.get(record) ?? service) !== service;
  const taken = service === UNNAMED ? undefined : runBy(build).find(isOthers);
  if (!taken) return undefined;
  const { kind, name, record } = taken;
  return configError(
    'contradicts-record',
    `The ${kind} "${name}" belongs to service "${owners.get(record)}", and this is service "${service}". Give it a name of its own. To move it here, deploy that service without it, and run "streambus service hand-over ${name} --to ${service}".`,
  );
}

/** Why a build must not boot, if it would share a reader with what is plainly another application. */
export function collisionFault(service: string, build: BuildRecord, contents: Contents): StreamBusError | undefined {
  const sharing = sharings(service, build, contents).find(({ isPlain }) => isPlain);
  if (!sharing) return undefined;
  const remedy = `${NAME_THEM}. If they are one application, stop its old pods first.`;
  return configError(
    'contradicts-record',
    `${describeSharing(sharing)}, whose groups, projections or event types differ from those of this application. ${remedy}`,
  );
}

/** For builds that may be two applications, or one in a rolling deploy. */
export function sharingDoubt(sharing: Sharing): { message: string; remedy: string } {
  return {
    message: `${describeSharing(sharing)}, with other classes. Each event goes to only one of the two.`,
    remedy: `Nothing, if this is a rolling deploy. Otherwise: ${NAME_THEM.replace('G', 'g')}.`,
  };
}

/** The readers shared with other live builds, except where both look like one application (a class in common). */
export function sharings(service: string, build: BuildRecord, { builds }: Contents): Sharing[] {
  const live = builds.filter(
    (other) => other.processes.length > 0 && (service === UNNAMED || other.service === UNNAMED),
  );
  return live.flatMap((other) =>
    runBy(build).flatMap((reader) => {
      const twin = runBy(other).find(({ record }) => record === reader.record);
      if (!twin) return [];
      const [own, theirs] = [typesRead(build, reader), typesRead(other, twin)];
      const shared = own.filter((type) => theirs.some((one) => isSameType(type, one))).length;
      const hasClassInCommon = reader.classes.some((name) => twin.classes.includes(name));
      const isPlain =
        haveOnlyThisInCommon(build, other, reader) ||
        (!hasClassInCommon && shared < own.length && shared < theirs.length);
      return shared > 0 && (isPlain || !hasClassInCommon) ? [{ reader, other, isPlain }] : [];
    }),
  );
}

/** Whether both builds declare other groups or projections, and have none of those in common. */
function haveOnlyThisInCommon(a: BuildRecord, b: BuildRecord, { record }: ReaderRecord): boolean {
  const othersOf = ({ readers }: BuildRecord) =>
    readers.flatMap((one) => (one.record && one.record !== record ? one.record : []));
  const [first, second] = [othersOf(a), othersOf(b)];
  return first.length > 0 && second.length > 0 && !first.some((one) => second.includes(one));
}

function describeSharing({ reader: { kind, name }, other }: Sharing): string {
  return `The ${kind} "${name}" is also run by ${describeService(other.service)} (process ${other.processes[0]})`;
}
