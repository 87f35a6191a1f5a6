import type { Timer } from '@highwater/runtime/core';
import type { Process } from './process.ts';

export class SimEvent implements Timer {
  readonly atMs: number;
  readonly order: number;
  /** Whose code it runs. Without one it belongs to the world, which is never paused or killed. */
  readonly process: Process | undefined;
  run: (() => void) | undefined;

  constructor(atMs: number, order: number, process: Process | undefined, run: () => void) {
    this.atMs = atMs;
    this.order = order;
    this.process = process;
    this.run = run;
  }

  cancel(): void {
    this.run = undefined;
  }
}

const isBefore = (a: SimEvent, b: SimEvent): boolean =>
  a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** A binary heap by time. Events of the same instant come out in the order in which they went in. */
export class EventQueue {
  readonly #heap: SimEvent[] = [];
  #count = 0;

  add(atMs: number, process: Process | undefined, run: () => void): SimEvent {
    const heap = this.#heap;
    const event = new SimEvent(atMs, this.#count++, process, run);
    let index = heap.length;
    while (index > 0) {
      const parent = heap[(index - 1) >> 1];
      if (parent === undefined || !isBefore(event, parent)) break;
      heap[index] = parent;
      index = (index - 1) >> 1;
    }
    heap[index] = event;
    return event;
  }

  take(): SimEvent | undefined {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    if (last === undefined || last === first) return first;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      let earlier = heap[child] ?? last;
      const right = child + 1 < heap.length ? heap[child + 1] : undefined;
      if (right !== undefined && isBefore(right, earlier)) {
        earlier = right;
        child++;
      }
      if (!isBefore(earlier, last)) break;
      heap[index] = earlier;
      index = child;
    }
    heap[index] = last;
    return first;
  }
}
