import type { Place, Step, Steps } from './steps.ts';

/** A stream, as its cohort sees it. */
export interface Member {
  /** `done` must be called once, when the events have been sent or never will be. */
  onStep(step: Step, done: () => void): void;
  /** The member is still at the place where it joined. */
  onFailure(error: unknown): void;
}

interface Cohort {
  readonly members: Set<Member>;
  readonly reading: AbortController;
}

/**
 * Streams that stand at the same place take their next step together: one read, one encoding and one buffer for
 * all. Nobody waits for a slow member. It misses the next step and goes on alone, until it has caught up.
 */
export class Cohorts {
  readonly #steps: Pick<Steps, 'next' | 'release'>;
  readonly #byPlace = new Map<string, Cohort>();

  constructor(steps: Pick<Steps, 'next' | 'release'>) {
    this.#steps = steps;
  }

  /** The member hears of one step or one failure, unless it leaves first. */
  join(place: Place, member: Member): void {
    (this.#byPlace.get(place.key) ?? this.#form(place)).members.add(member);
  }

  leave({ key }: Place, member: Member): void {
    const cohort = this.#byPlace.get(key);
    if (cohort?.members.delete(member) !== true || cohort.members.size > 0) return;
    this.#byPlace.delete(key);
    cohort.reading.abort();
  }

  #form(place: Place): Cohort {
    const cohort: Cohort = { members: new Set(), reading: new AbortController() };
    this.#byPlace.set(place.key, cohort);
    const disband = (): Set<Member> => {
      if (this.#byPlace.get(place.key) === cohort) this.#byPlace.delete(place.key);
      return cohort.members;
    };
    this.#steps.next(place, cohort.reading.signal).then(
      (step) => this.#deliver(step, disband()),
      (error: unknown) => disband().forEach((member) => member.onFailure(error)),
    );
    return cohort;
  }

  #deliver(step: Step, members: ReadonlySet<Member>): void {
    let holders = members.size + 1;
    const done = (): void => {
      if (--holders === 0) this.#steps.release(step);
    };
    for (const member of members) member.onStep(step, done);
    done();
  }
}
