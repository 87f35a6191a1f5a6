import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';

const MIB = 1024 * 1024;

/** What a process has to work with. Services derive their bounds on memory and connections from it. */
export interface Capacity {
  readonly memoryBytes: number;
  /** Open files and sockets together. */
  readonly maxDescriptors: number;
}

/** For services that are started without one, as in the simulator. */
export const NOMINAL_CAPACITY: Capacity = { memoryBytes: 4096 * MIB, maxDescriptors: Infinity };

/** The memory is the machine's or the container's, whichever is less, unless `memoryMib` gives it. */
export function measureCapacity(memoryMib?: number): Capacity {
  const memoryBytes =
    memoryMib === undefined ? Math.min(totalmem(), process.constrainedMemory() || Infinity) : memoryMib * MIB;
  return { memoryBytes, maxDescriptors: descriptorLimit() };
}

/** The most connections that one server takes. A quarter of the descriptors stays free for files and its own calls. */
export function connectionLimit(capacity: Capacity, bytesPerConnection: number, ceiling: number): number {
  const { memoryBytes, maxDescriptors } = capacity;
  return Math.floor(Math.min(ceiling, memoryBytes / bytesPerConnection, maxDescriptors * 0.75));
}

/** The process's `ulimit -n`. Only Linux shows it without a native call, so elsewhere it counts as unlimited. */
function descriptorLimit(): number {
  try {
    const match = /^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'));
    return match ? Number(match[1]) : Infinity;
  } catch {
    return Infinity;
  }
}
