/** Runs tasks in the order given, a limited number at a time. Callers bound how many may wait. */
export class Semaphore {
  readonly #waiting: (() => void)[] = [];
  readonly #permits: number;
  #runningCount = 0;

  constructor(permits: number) {
    this.#permits = permits;
  }

  /** How many tasks run or wait. */
  get taskCount(): number {
    return this.#runningCount + this.#waiting.length;
  }

  /** If a permit is free, `task` starts before this returns. A task that fails does not affect the next. */
  async run<T>(task: () => T | Promise<T>): Promise<T> {
    if (this.#runningCount < this.#permits) this.#runningCount++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await task();
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#runningCount--;
    }
  }
}

/** Runs tasks one at a time, in the order given. */
export class Mutex extends Semaphore {
  constructor() {
    super(1);
  }
}

/** A mutex for each key, kept only while the key has a task. */
export class KeyedMutex<Key> {
  readonly #mutexes = new Map<Key, Mutex>();

  /** How many tasks of `key` run or wait. */
  taskCount(key: Key): number {
    return this.#mutexes.get(key)?.taskCount ?? 0;
  }

  async run<T>(key: Key, task: () => T | Promise<T>): Promise<T> {
    const mutex = this.#mutexes.get(key) ?? new Mutex();
    this.#mutexes.set(key, mutex);
    try {
      return await mutex.run(task);
    } finally {
      if (mutex.taskCount === 0 && this.#mutexes.get(key) === mutex) this.#mutexes.delete(key);
    }
  }
}
