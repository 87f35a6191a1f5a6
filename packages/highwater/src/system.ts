import { type Disk, systemDisk } from '@highwater/log-engine';
import { type Clock, type Random, systemClock, SystemNetwork, systemRandom } from '@highwater/protocol';
import { type Capacity, measureCapacity } from '@highwater/runtime';

export type IoPath = 'zero-copy' | 'portable';

export interface System {
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: SystemNetwork;
  readonly capacity: Capacity;
}

/** The real clock, randomness, disk and network, as brokers and controllers take them. */
export function realSystem(io: IoPath = 'zero-copy', memoryMib?: number): System {
  const network = new SystemNetwork({ zeroCopy: io === 'zero-copy' });
  return {
    clock: systemClock,
    random: systemRandom,
    disk: systemDisk,
    network,
    capacity: measureCapacity(memoryMib),
  };
}
