import { X509Certificate } from 'node:crypto';
import type { Broker } from '@highwater/broker';
import { type Address, formatAddress } from '@highwater/protocol';
import type { TlsFiles } from '@highwater/runtime';

export const DEV_HOST = '127.0.0.1';
/** The plain listener over which the services of one process talk, so that they need trust nobody. */
const INTERNAL = 'INTERNAL';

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
