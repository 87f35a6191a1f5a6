/** What this process allocates, and what collecting it costs. */
import { GCProfiler, getHeapStatistics } from 'node:v8';

export interface Allocation {
  readonly heapBytes: number;
  /** Asked of `Buffer`'s allocators. These bytes lie outside the heap. */
  readonly bufferBytes: number;
  /** For how long collections stopped the program. */
  readonly gcMs: number;
}

/** Returns the function that ends the count. */
function countBufferBytes(): () => number {
  let totalBytes = 0;
  const restores = (['alloc', 'allocUnsafe', 'allocUnsafeSlow'] as const).map((name) => {
    const allocate = Reflect.get(Buffer, name) as (sizeBytes: number, ...rest: unknown[]) => Buffer;
    Reflect.set(Buffer, name, (sizeBytes: number, ...rest: unknown[]) => {
      totalBytes += sizeBytes;
      return allocate(sizeBytes, ...rest);
    });
    return () => Reflect.set(Buffer, name, allocate);
  });
  return () => {
    for (const restore of restores) restore();
    return totalBytes;
  };
}

/** Returns the function that ends the measurement. */
export function watchAllocation(): () => Allocation {
  const endBufferCount = countBufferBytes();
  const profiler = new GCProfiler();
  const startBytes = getHeapStatistics().used_heap_size;
  profiler.start();
  return () => {
    // What was allocated is what the heap has grown by, plus what each collection freed.
    let heapBytes = getHeapStatistics().used_heap_size - startBytes;
    let gcMs = 0;
    for (const { beforeGC, afterGC, cost: costMicroseconds } of profiler.stop().statistics) {
      heapBytes += beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize;
      gcMs += costMicroseconds / 1000;
    }
    return { heapBytes, bufferBytes: endBufferCount(), gcMs };
  };
}
