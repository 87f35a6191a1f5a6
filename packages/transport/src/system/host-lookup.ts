import type { LookupAddress, LookupOptions } from 'node:dns';
import type { LookupFunction } from 'node:net';
import { LRUCache } from 'lru-cache';

/** How long a connection waits for a lookup when the name's last answer is at hand. */
const MAX_LOOKUP_WAIT_MS = 100;
/** Past this many names, the least recently used is forgotten. */
const MAX_KNOWN_NAMES = 1_000;

export type Resolve = (name: string, options: LookupOptions) => Promise<LookupAddress[]>;

/**
 * Keeps one name that does not resolve from cutting a process off from every other.
 *
 * Node looks names up two at a time, and cannot cancel a lookup. The name of a dead container can take ten
 * seconds to fail, so retries would queue faster than they end, and live names would wait behind them for ever.
 * Here each name has one lookup at a time, and while that is slow its last answer stands in.
 */
export class HostLookup {
  readonly #resolve: Resolve;
  readonly #pending = new Map<string, Promise<LookupAddress[]>>();
  readonly #known = new LRUCache<string, LookupAddress[]>({ max: MAX_KNOWN_NAMES });

  constructor(resolve: Resolve) {
    this.#resolve = resolve;
  }

  /** For the `lookup` option of `net.connect`. */
  readonly lookup: LookupFunction = (name, options, callback) => {
    this.addresses(name, options).then(
      (addresses) => {
        const [first] = addresses;
        if (options.all === true || first === undefined) callback(null, addresses);
        else callback(null, first.address, first.family);
      },
      (error: unknown) => callback(error as NodeJS.ErrnoException, []),
    );
  };

  addresses(name: string, options: LookupOptions = {}): Promise<LookupAddress[]> {
    const pending = this.#pending.get(name) ?? this.#start(name, options);
    const known = this.#known.get(name);
    if (known === undefined) return pending;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(resolve, MAX_LOOKUP_WAIT_MS, known);
      pending.finally(() => clearTimeout(timer)).then(resolve, reject);
    });
  }

  #start(name: string, options: LookupOptions): Promise<LookupAddress[]> {
    const pending = this.#resolve(name, options)
      .finally(() => {
        this.#pending.delete(name);
        this.#known.delete(name);
      })
      .then((addresses) => {
        this.#known.set(name, addresses);
        return addresses;
      });
    this.#pending.set(name, pending);
    return pending;
  }
}
