/**
 * Lets one suspect at a time run in this process, whichever group or bus it belongs to. If the process then dies, that
 * entry takes the blame, and the others that were fetched beside the real poison never do.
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
