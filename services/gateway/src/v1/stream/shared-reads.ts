import type { StreamPosition, EventPage, EventReader } from './event-reader.ts';

/** A stream that waits for its next page. */
export interface Subscriber {
  /** `done` must be called once, when the events have been sent or never will be. */
  onPage(page: EventPage, done: () => void): void;
  /** The subscriber is still at the position where it joined. */
  onFailure(error: unknown): void;
}

interface SharedRead {
  readonly subscribers: Set<Subscriber>;
  readonly reading: AbortController;
}

/**
 * Streams at the same position share their next page: one read, one encoding and one buffer for all. Nobody waits
 * for a slow stream. It misses the next page and reads on alone, until it has caught up.
 */
export class SharedReads {
  readonly #reader: Pick<EventReader, 'next' | 'release'>;
  readonly #byPosition = new Map<string, SharedRead>();

  constructor(reader: Pick<EventReader, 'next' | 'release'>) {
    this.#reader = reader;
  }

  /** The subscriber hears of one page or one failure, unless it leaves first. */
  join(position: StreamPosition, subscriber: Subscriber): void {
    (this.#byPosition.get(position.key) ?? this.#begin(position)).subscribers.add(subscriber);
  }

  leave({ key }: StreamPosition, subscriber: Subscriber): void {
    const read = this.#byPosition.get(key);
    if (read?.subscribers.delete(subscriber) !== true || read.subscribers.size > 0) return;
    this.#byPosition.delete(key);
    read.reading.abort();
  }

  #begin(position: StreamPosition): SharedRead {
    const read: SharedRead = { subscribers: new Set(), reading: new AbortController() };
    this.#byPosition.set(position.key, read);
    const finish = (): Set<Subscriber> => {
      if (this.#byPosition.get(position.key) === read) this.#byPosition.delete(position.key);
      return read.subscribers;
    };
    this.#reader.next(position, read.reading.signal).then(
      (page) => this.#deliver(page, finish()),
      (error: unknown) => finish().forEach((subscriber) => subscriber.onFailure(error)),
    );
    return read;
  }

  #deliver(page: EventPage, subscribers: ReadonlySet<Subscriber>): void {
    let holders = subscribers.size + 1;
    const done = (): void => {
      if (--holders === 0) this.#reader.release(page);
    };
    for (const subscriber of subscribers) subscriber.onPage(page, done);
    done();
  }
}
