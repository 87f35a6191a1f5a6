export interface Address {
  readonly host: string;
  readonly port: number;
}

const MAX_PORT = 65_535;

/** Parses `host:port`, or `[::1]:port` for IPv6. Port 0 asks a listener to pick a free one. */
export function parseAddress(text: string): Address {
  const match = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text.trim());
  const host = match?.[1] ?? match?.[2];
  const port = Number(match?.[3]);
  if (host === undefined || port > MAX_PORT) {
    throw new RangeError(
      `${JSON.stringify(text)} is not an address: expected HOST:PORT, as in 127.0.0.1:9092`,
    );
  }
  return { host, port };
}

/** Parses a comma-separated list of addresses, such as a bootstrap list. */
export function parseAddresses(text: string): Address[] {
  return text.split(',').map(parseAddress);
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** What counts as one client. In IPv6 that is a /64, since one host can have every address in it. */
export function clientAddress(remoteAddress = ''): string {
  if (remoteAddress.includes('.')) return remoteAddress.slice(remoteAddress.lastIndexOf(':') + 1);
  if (!remoteAddress.includes(':')) return remoteAddress;
  const [head = [], tail = []] = remoteAddress
    .split('::')
    .map((part) => (part === '' ? [] : part.split(':')));
  const groups = [...head, ...new Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
  return `${groups.slice(0, 4).join(':')}::/64`;
}
