import type { Timer } from '@highwater/runtime/core';
import { Dice } from './dice.ts';
import { EventQueue } from './event-queue.ts';
import type { Process } from './process.ts';

/** Far above any run that makes progress. It ends one in which code spins without time passing. */
const MAX_EVENTS = 3_000_000;
const EVENTS_BETWEEN_YIELDS = 5_000;
const DEFAULT_PATIENCE_MS = 60_000;

/** Something that must never happen did. `kind` names the invariant or the anomaly. */
export class Violation extends Error {
  override readonly name = 'Violation';
  readonly kind: string;

  constructor(kind: string, message: string, options?: ErrorOptions) {
    super(`${kind}: ${message}`, options);
    this.kind = kind;
  }
}

/**
 * Simulated time. It runs one event, lets every promise that follows from it settle, and only then takes the
 * next. So the order of everything depends on the seed alone, and between two events no code is halfway.
 */
export class World {
  readonly dice: Dice;
  /** Takes one line for each thing that happens. Callers skip building lines without it. */
  readonly trace: ((source: string, text: string) => void) | undefined;
  /** Since the run began. */
  nowMs = 0;
  eventCount = 0;
  /** Of the time of every event and the bytes of every message. Two runs that agree on it were the same. */
  hash = 0;
  readonly #queue = new EventQueue();
  readonly #conditions = new Set<() => void>();
  #outcome: { readonly error?: unknown } | undefined;
  #lastProcess: Process | undefined;

  constructor(seed: number, print: ((line: string) => void) | undefined) {
    this.dice = new Dice(seed);
    this.trace = print && ((source, text) => print(formatLine(this.nowMs, source, text)));
  }

  after(delayMs: number, run: () => void, process?: Process): Timer {
    return this.#queue.add(this.nowMs + delayMs, process, run);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  /** Resolves right after the event that makes `condition` true, before anything else happens. */
  until(
    condition: () => unknown,
    timeoutMs = DEFAULT_PATIENCE_MS,
    describe = (): string => condition.toString(),
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      const timer = this.after(timeoutMs, () => {
        this.#conditions.delete(check);
        reject(new Violation('no-progress', `waited ${timeoutMs} ms for ${describe()}`));
      });
      const check = (): void => {
        if (!condition()) return;
        this.#conditions.delete(check);
        timer.cancel();
        resolve();
      };
      this.#conditions.add(check);
    });
  }

  mix(value: number): void {
    this.hash = (Math.imul(this.hash, 0x01000193) ^ value) >>> 0;
  }

  /** Ends the run. Only the first failure counts. */
  readonly fail = (error: unknown): void => {
    if (this.#outcome === undefined || !('error' in this.#outcome)) this.#outcome = { error };
  };

  /** Runs events until `script` settles or something fails. Whatever is still pending is then abandoned. */
  async run(script: () => Promise<void>): Promise<void> {
    process.on('unhandledRejection', this.fail);
    Promise.resolve()
      .then(script)
      .then(() => (this.#outcome ??= {}), this.fail);
    while (this.#outcome === undefined) await this.#runBurst();
    process.off('unhandledRejection', this.fail);
    if ('error' in this.#outcome) throw this.#outcome.error;
  }

  /**
   * A tick that is queued from a microtask runs once all microtasks have, which is the cheapest way to wait
   * for them. The burst ends on the real event loop, where Node reports unhandled rejections.
   */
  #runBurst(): Promise<void> {
    const settled = Promise.resolve();
    return new Promise((resolve) => {
      let leftCount = EVENTS_BETWEEN_YIELDS;
      const queueStep = (): void => process.nextTick(step);
      const step = (): void => {
        if (this.#outcome !== undefined || leftCount-- === 0) {
          setImmediate(resolve);
          return;
        }
        try {
          this.#step();
        } catch (error) {
          this.fail(error);
        }
        settled.then(queueStep, this.fail);
      };
      settled.then(queueStep, this.fail);
    });
  }

  #step(): void {
    this.#lastProcess?.afterEvent?.();
    this.#lastProcess = undefined;
    const waitingCount = this.#conditions.size;
    if (waitingCount > 0) for (const check of this.#conditions) check();
    if (this.#conditions.size < waitingCount) return;

    for (let event = this.#queue.take(); event !== undefined; event = this.#queue.take()) {
      const { run, process } = event;
      if (run === undefined || process?.admit(event) === false) continue;
      if (++this.eventCount > MAX_EVENTS) throw new Violation('livelock', `${MAX_EVENTS} events have run`);
      this.nowMs = event.atMs;
      this.mix(event.atMs * 1000);
      this.#lastProcess = process;
      return run();
    }
    throw new Violation('deadlock', 'the script is waiting, and nothing is left to happen');
  }
}

export function formatLine(atMs: number, source: string, text: string): string {
  return `${atMs.toFixed(2).padStart(10)} ${source.padEnd(8)} ${text}`;
}
