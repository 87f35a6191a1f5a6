import { Dice } from '../sim/world/dice.ts';

/** Makes one input and parses it. Returns whether it was taken as sound, and throws at any fault of the parser. */
export type Attempt = (dice: Dice) => boolean | Promise<boolean>;

/** Builds the sound samples that the inputs are made from. */
export type Target = () => Attempt | Promise<Attempt>;

export const REFUSED = Symbol('refused');

type ErrorClass = abstract new (...args: never[]) => Error;

/** For a `catch`: turns the errors with which a parser may refuse into `REFUSED`, and throws any other. */
export function refusal(error: unknown, ...allowed: ErrorClass[]): typeof REFUSED {
  if (allowed.some((kind) => error instanceof kind)) return REFUSED;
  throw error;
}

export function parsed<T>(parse: () => T, ...allowed: ErrorClass[]): T | typeof REFUSED {
  try {
    return parse();
  } catch (error) {
    return refusal(error, ...allowed);
  }
}

/** No input is over 100 KiB, and the batches' cap on decompression is 4 MiB. */
export const MAX_ALLOCATION_BYTES = 8 * 2 ** 20;

/** A large buffer that is never filled takes no memory, so it is the asking that must be caught. */
function watchAllocations(): { largestBytes: number; stop(): void } {
  const originals = {
    alloc: Buffer.alloc,
    allocUnsafe: Buffer.allocUnsafe,
    allocUnsafeSlow: Buffer.allocUnsafeSlow,
  };
  const watch = { largestBytes: 0, stop: () => void Object.assign(Buffer, originals) };
  for (const [name, allocate] of Object.entries(originals)) {
    Reflect.set(Buffer, name, (...args: [number]) => {
      watch.largestBytes = Math.max(watch.largestBytes, args[0]);
      return allocate(...args);
    });
  }
  return watch;
}

/** Tries the inputs of `count` seeds, and returns how many were taken as sound. A failure names its seed. */
export async function trySeeds(attempt: Attempt, firstSeed: number, count: number): Promise<number> {
  const watch = watchAllocations();
  let soundCount = 0;
  let seed = firstSeed;
  try {
    for (; seed < firstSeed + count; seed++) {
      if (await attempt(new Dice(seed))) soundCount++;
      if (watch.largestBytes > MAX_ALLOCATION_BYTES)
        throw new Error(`It allocated ${watch.largestBytes} bytes`);
    }
    return soundCount;
  } catch (cause) {
    throw new Error(`Seed ${seed} failed: ${String(cause)}`, { cause });
  } finally {
    watch.stop();
  }
}
