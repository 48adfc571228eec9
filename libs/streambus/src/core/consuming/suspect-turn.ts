/**
 * Lets one suspect at a time run in this process, across all groups and buses. If the process then dies, only that
 * entry is blamed, not the innocent ones that were fetched with it.
 */
class SuspectTurn {
  private consumer: object | undefined;

  /** Whether `consumer` may fetch a suspect. It must `end` its turn once Redis knows that suspect's outcome. */
  take(consumer: object): boolean {
    return (this.consumer ??= consumer) === consumer;
  }

  isFreeFor(consumer: object): boolean {
    return (this.consumer ?? consumer) === consumer;
  }

  end(consumer: object): void {
    if (this.consumer === consumer) this.consumer = undefined;
  }
}

export const suspectTurn = new SuspectTurn();
