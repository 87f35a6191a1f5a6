import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import type { Broker } from '@highwater/broker';
import { explainListenFailure, type TlsFiles } from '@highwater/runtime';
import { type Address, formatAddress, type Network } from '@highwater/transport';

export const DEV_HOST = '127.0.0.1';
/** The plain listener over which the services of one process talk, so that they need trust nobody. */
const INTERNAL = 'INTERNAL';

/** Listens on both of the addresses that `localhost` may stand for. Clients are still told `DEV_HOST`, which every machine has. */
export function onBothLoopbacks(network: Network): Network {
  return {
    connect: (...args) => network.connect(...args),
    async listen({ host, port }, options, onLink) {
      const listener = await network.listen({ host: 'localhost', port }, options, onLink);
      return { address: { host, port: listener.address.port }, close: () => listener.close() };
    },
  };
}

/** Refuses a port that another program holds on `::1`, which is where clients of `localhost` go first. */
export async function checkFreeOnIpv6(purpose: string, port: number): Promise<void> {
  const server = createServer();
  await explainListenFailure(purpose, { host: '[::1]', port }, async () => {
    try {
      await once(server.listen({ host: '::1', port }), 'listening');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') throw error;
    }
  });
  await new Promise((resolve) => server.close(resolve));
}

/** How `dev` lays out its ports, with a certificate and without. */
export class DevListeners {
  /** What clients are told to connect to: a name that the certificate covers, if it covers one. */
  readonly #publicHost: string;
  readonly #usesTls: boolean;

  constructor(tls: TlsFiles | undefined) {
    const pem = tls?.current.cert;
    const certificate = pem === undefined ? undefined : new X509Certificate(pem);
    const needsName = certificate?.checkHost('localhost') !== undefined && !certificate.checkIP(DEV_HOST);
    this.#publicHost = needsName ? 'localhost' : DEV_HOST;
    this.#usesTls = certificate !== undefined;
  }

  /** The options of a broker whose clients use `port`. */
  forBroker(
    port: number,
    settings: ReadonlyMap<string, string>,
  ): { listen: Address | undefined; settings: ReadonlyMap<string, string> } {
    if (!this.#usesTls) return { listen: { host: DEV_HOST, port }, settings };
    const own = new Map([
      ['listeners', `${INTERNAL}://${DEV_HOST}:0,SSL://${DEV_HOST}:${port}`],
      ['advertised.listeners', `SSL://${this.#publicHost}:${port}`],
      ...settings,
    ]);
    const map = [`${INTERNAL}:PLAINTEXT`, settings.get('listener.security.protocol.map')];
    own.set('listener.security.protocol.map', map.filter(Boolean).join(','));
    return { listen: undefined, settings: own };
  }

  /** For clients outside the process, or for the services inside it. */
  bootstrap(brokers: readonly Broker[], side: 'outside' | 'inside'): string {
    const name = this.#usesTls ? { outside: 'SSL', inside: INTERNAL }[side] : 'PLAINTEXT';
    return brokers
      .flatMap(({ addresses }) => addresses.get(name) ?? [])
      .map(formatAddress)
      .join(',');
  }

  url({ port }: Address): string {
    return `${this.#usesTls ? 'https' : 'http'}://${this.#publicHost}:${port}`;
  }
}
