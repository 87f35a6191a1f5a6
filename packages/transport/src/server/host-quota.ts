/** Bounds the connections from each IP address. */
export class HostQuota {
  readonly #maxPerHost: number;
  readonly #overrides: ReadonlyMap<string, number>;
  readonly #counts = new Map<string, number>();

  constructor(maxPerHost: number, overrides: ReadonlyMap<string, number>) {
    this.#maxPerHost = maxPerHost;
    this.#overrides = overrides;
  }

  /** Counts a connection, or returns why it is refused. */
  enter(remoteHost: string): string | undefined {
    const host = plainHost(remoteHost);
    const maxCount = this.#overrides.get(host) ?? this.#maxPerHost;
    const count = this.#counts.get(host) ?? 0;
    if (count >= maxCount)
      return `the limit of ${maxCount} connections from its address is reached (max.connections.per.ip)`;
    this.#counts.set(host, count + 1);
    return undefined;
  }

  leave(remoteHost: string): void {
    const host = plainHost(remoteHost);
    const count = this.#counts.get(host) ?? 0;
    if (count > 1) this.#counts.set(host, count - 1);
    else this.#counts.delete(host);
  }
}

/** A listener on `::` sees an IPv4 client as `::ffff:10.0.0.1`. */
function plainHost(host: string): string {
  return host.replace(/^::ffff:(?=\d+\.)/, '');
}
