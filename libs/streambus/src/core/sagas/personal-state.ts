import type { Owner, Path, PersonalValues } from '../events/entry.js';
import { ownValue, personalPaths } from '../events/personal-fields.js';
import { type Payload, type Shape, shapeOf } from '../events/shape.js';
import type { SagaDefinition } from './definition.js';

const FIELDS: Path = ['state', 'fields'];
const EMPTY = '[]';

/**
 * Tracks whose data an instance's `@Personal` fields hold. A field belongs to the subject of each event whose step
 * changed it. If a step without a subject changes it, it belongs to every subject the instance has seen.
 */
export class StateOwners {
  /** Every subject that the instance has met. */
  met: Owner[];
  private readonly byField = new Map<string, Owner[]>();
  private readonly shape: Shape;
  private readonly fields: readonly string[];
  private readonly defaults: string[];
  private texts: string[];

  /** `stored` is the decrypted personal data of the instance's last step. */
  constructor(
    { target, personalFields }: SagaDefinition,
    private readonly instances: { fresh: Payload; current: Payload },
    met: readonly Owner[],
    stored: readonly PersonalValues[],
  ) {
    this.shape = shapeOf(target);
    this.fields = personalFields;
    this.met = joined(
      stored.flatMap(({ owners }) => owners),
      met,
    );
    for (const { owners, paths, values } of stored)
      for (const [place, path] of paths.entries())
        if (values[place] != null) this.add(String(path[FIELDS.length]), owners);
    this.defaults = this.textsOf(instances.fresh);
    this.texts = this.textsOf(instances.current);
  }

  /** Call it after each method, with the owners of that method's event. */
  afterCall(owners: readonly Owner[]): void {
    const texts = this.textsOf(this.instances.current);
    this.met = joined(this.met, owners);
    for (const [place, field] of this.fields.entries()) {
      if (texts[place] === this.defaults[place] || texts[place] === EMPTY) this.byField.delete(field);
      else if (texts[place] !== this.texts[place]) this.add(field, owners.length > 0 ? owners : this.met);
    }
    this.texts = texts;
  }

  /** The parts of `fields` to encrypt, and their owners. If the instance has seen no subject, the owner is `id`. */
  partsOf(fields: Payload, id: string): Omit<PersonalValues, 'values'>[] {
    const unclaimed = this.met.length > 0 ? this.met : [{ subject: id }];
    return this.fields.flatMap((field, place) => {
      const paths = personalPaths({ [field]: fields[field] }, this.shape, FIELDS);
      if (paths.length === 0 || this.texts[place] === this.defaults[place]) return [];
      const owners = this.byField.get(field) ?? [];
      return { owners: owners.length > 0 ? owners : unclaimed, paths };
    });
  }

  private add(field: string, owners: readonly Owner[]): void {
    this.byField.set(field, joined(this.byField.get(field) ?? [], owners));
  }

  /** The personal values of each field, as text. */
  private textsOf(instance: Payload): string[] {
    return this.fields.map((field) =>
      JSON.stringify(
        personalPaths({ [field]: instance[field] }, this.shape).map((path) => path.reduce(ownValue, instance)),
      ),
    );
  }
}

/** Merges two lists of owners. For a subject in both, the entry in `later` wins. */
function joined(earlier: readonly Owner[], later: readonly Owner[]): Owner[] {
  return [...new Map([...earlier, ...later].map((owner) => [owner.subject, owner])).values()];
}
