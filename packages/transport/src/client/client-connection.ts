import {
  AnonymousStatus,
  type Api,
  ApiVersions,
  decodeResponse,
  describeError,
  encodeRequest,
  ErrorCode,
  type RequestInit,
  type ResponseOf,
  SaslAuthenticate,
  SaslHandshake,
} from '@highwater/protocol';
import type { Clock, Timer } from '@highwater/runtime/core';
import { type Address, formatAddress } from '../net/address.ts';
import { FrameSizeError } from '../net/frame-reader.ts';
import { type Link, type Network, TlsError } from '../net/network.ts';
import type { Login } from '../sasl/login.ts';
import { LoginError } from '../sasl/tokens.ts';
import { ConnectionError } from './connection-error.ts';

/** Above the largest fetch response that a broker sends with its stock settings. */
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;
const MAX_CORRELATION_ID = 0x7fffffff;
/** The newest version that every broker with v2 record batches knows. */
const API_VERSIONS_VERSION = 2;

export interface ConnectionOptions {
  readonly network: Network;
  readonly clock: Clock;
  readonly address: Address;
  readonly clientId: string;
  /** Bounds connecting, and again each request of the version negotiation and login after it. */
  readonly connectTimeoutMs: number;
  readonly login?: Login | undefined;
  /** Opens without a login even if the server requires one, to ask for `AnonymousStatus`. */
  readonly mayStayAnonymous?: boolean | undefined;
  /** Called once when a connection that had opened closes, for whatever reason. */
  readonly onClose?: (error: ConnectionError) => void;
  /** Decodes responses in a reused buffer. Their bytes are then valid only inside `exchange`'s callback. */
  readonly lendResponses?: boolean;
}

export interface RequestOptions {
  /** When it passes, the connection closes, since every later response is stuck behind this one. */
  readonly timeoutMs: number;
  /** Defaults to the highest that both sides know. */
  readonly version?: number;
}

interface InFlight {
  readonly correlationId: number;
  readonly timer: Timer;
  receive(frame: Buffer): void;
  reject(error: unknown): void;
}

/** The client's end of a connection. Requests are pipelined, and their responses come back in order. */
export class ClientConnection {
  readonly address: Address;
  readonly #link: Link;
  readonly #options: ConnectionOptions;
  readonly #inFlight: InFlight[] = [];
  #versions: ReadonlyMap<number, { minVersion: number; maxVersion: number }> | undefined;
  #hasOpened = false;
  #lastCorrelationId = 0;
  #closedBy: ConnectionError | undefined;

  static async open(options: ConnectionOptions): Promise<ClientConnection> {
    const { network, address, connectTimeoutMs: timeoutMs, lendResponses = false } = options;
    const failure = `cannot connect to ${formatAddress(address)}`;
    let connection: ClientConnection | undefined;
    try {
      const linkOptions = { maxFrameBytes: MAX_RESPONSE_BYTES, lendFrames: lendResponses };
      connection = new ClientConnection(await network.connect(address, linkOptions, timeoutMs), options);
      const response = await connection.request(
        ApiVersions,
        {},
        { timeoutMs, version: API_VERSIONS_VERSION },
      );
      if (response.errorCode !== ErrorCode.NONE) throw new Error(describeError(response.errorCode));
      connection.#versions = new Map(response.apiKeys.map((range) => [range.apiKey, range]));
      await connection.#maybeLogIn();
      if (connection.#closedBy !== undefined) throw connection.#closedBy;
      connection.#hasOpened = true;
      return connection;
    } catch (error) {
      connection?.close();
      if (error instanceof ConnectionError && error.isAboutAccess) throw error;
      const cause = error instanceof ConnectionError ? error.cause : error;
      if (cause instanceof TlsError) throw new ConnectionError('TLS_FAILED', failure, cause);
      if (cause instanceof FrameSizeError && cause.isTlsAlert)
        throw new ConnectionError(
          'TLS_FAILED',
          `${failure}: the port speaks TLS, and this client is not set to`,
        );
      throw new ConnectionError('CONNECTION_FAILED', failure, error);
    }
  }

  private constructor(link: Link, options: ConnectionOptions) {
    this.address = options.address;
    this.#link = link;
    this.#options = options;
    link.start({ onFrame: (frame) => this.#receive(frame), onClose: (error) => this.#closed(error) });
  }

  get isOpen(): boolean {
    return this.#closedBy === undefined;
  }

  /** Only Highwater tells a client that it must log in. Kafka just closes the connection at the first request. */
  get requiresLogin(): boolean {
    return this.serves(AnonymousStatus);
  }

  serves(api: Api): boolean {
    return this.#versions?.has(api.key) === true;
  }

  /** The highest version of `api` that both sides know, up to its `maxDefaultVersion`. */
  version(api: Api): number {
    const theirs = this.#versions?.get(api.key);
    if (theirs === undefined || theirs.maxVersion < api.minVersion || theirs.minVersion > api.maxVersion) {
      const message = `${this.#peer} does not serve ${api.name} at a version from ${api.minVersion} to ${api.maxVersion}`;
      throw new ConnectionError('UNSUPPORTED_VERSION', message);
    }
    return Math.min(theirs.maxVersion, api.maxVersion, api.maxDefaultVersion ?? Infinity);
  }

  /** Once this settles, the connection no longer needs the buffers in `body`. */
  request<A extends Api>(api: A, body: RequestInit<A>, options: RequestOptions): Promise<ResponseOf<A>> {
    return this.exchange(api, body, options, (response) => response);
  }

  /** Like `request`, but runs `consume` as the response arrives, while a lent buffer is still valid. */
  exchange<A extends Api, Result>(
    api: A,
    body: RequestInit<A>,
    options: RequestOptions,
    consume: (response: ResponseOf<A>) => Result,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const version = options.version ?? this.version(api);
      const correlationId = this.#send(api, version, body);
      const receive = (frame: Buffer): void => resolve(consume(this.#decode(api, version, frame)));
      this.#inFlight.push({ correlationId, timer: this.#closeAfter(api, options), receive, reject });
    });
  }

  /** For Produce at acks=0. Resolves once the operating system has the bytes. */
  sendWithoutResponse<A extends Api>(api: A, body: RequestInit<A>, options: RequestOptions): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#send(api, options.version ?? this.version(api), body, (sent) => {
        timer.cancel();
        if (sent) resolve();
        else reject(this.#closedBy ?? new ConnectionError('CONNECTION_CLOSED', `lost ${this.#peer}`));
      });
      const timer = this.#closeAfter(api, options);
    });
  }

  close(): void {
    this.#link.close(new ConnectionError('CONNECTION_CLOSED', `the connection to ${this.#peer} was closed`));
  }

  get #peer(): string {
    return formatAddress(this.address);
  }

  async #maybeLogIn(): Promise<void> {
    const { login, mayStayAnonymous, connectTimeoutMs } = this.#options;
    if (login !== undefined && (this.requiresLogin || !login.onlyIfRequired))
      await this.#logIn(login, connectTimeoutMs);
    else if (this.requiresLogin && !mayStayAnonymous)
      throw new ConnectionError('LOGIN_REQUIRED', `${this.#peer} requires a login`);
  }

  async #logIn(login: Login, timeoutMs: number): Promise<void> {
    const { mechanism, username } = login;
    const handshake = this.serves(SaslAuthenticate)
      ? await this.request(SaslHandshake, { mechanism }, { timeoutMs })
      : undefined;
    if (handshake?.errorCode !== ErrorCode.NONE) {
      const offered = handshake?.mechanisms.join(', ');
      const problem = offered ? `takes ${offered}, and not ${mechanism}` : 'takes no logins';
      throw new ConnectionError('UNSUPPORTED_SASL_MECHANISM', `${this.#peer} ${problem}`);
    }
    try {
      await login.run(async (authBytes) => {
        const response = await this.request(SaslAuthenticate, { authBytes }, { timeoutMs });
        if (response.errorCode === ErrorCode.NONE) return Buffer.from(response.authBytes);
        throw new LoginError(response.errorMessage ?? describeError(response.errorCode));
      });
    } catch (error) {
      if (!(error instanceof LoginError)) throw error;
      const message = `cannot log in to ${this.#peer} as ${JSON.stringify(username)}`;
      throw new ConnectionError('SASL_AUTHENTICATION_FAILED', message, error);
    }
  }

  #send<A extends Api>(
    api: A,
    version: number,
    body: RequestInit<A>,
    onSent?: (sent: boolean) => void,
  ): number {
    if (this.#closedBy !== undefined) throw this.#closedBy;
    const correlationId = (this.#lastCorrelationId % MAX_CORRELATION_ID) + 1;
    this.#lastCorrelationId = correlationId;
    this.#link.send(
      encodeRequest(api, version, { correlationId, clientId: this.#options.clientId }, body),
      onSent,
    );
    return correlationId;
  }

  #closeAfter(api: Api, { timeoutMs }: RequestOptions): Timer {
    return this.#options.clock.schedule(timeoutMs, () => {
      const message = `${this.#peer} did not answer ${api.name} within ${Math.round(timeoutMs)} ms`;
      this.#link.close(new ConnectionError('REQUEST_TIMED_OUT', message));
    });
  }

  #receive(frame: Buffer): void {
    const request = this.#inFlight[0];
    if (request === undefined || frame.length < 4 || frame.readInt32BE(0) !== request.correlationId) {
      this.#link.close(
        new ConnectionError('BAD_RESPONSE', `${this.#peer} answered a request that was not next`),
      );
      return;
    }
    this.#inFlight.shift();
    request.timer.cancel();
    try {
      request.receive(frame);
    } catch (error) {
      request.reject(error);
    }
  }

  #decode<A extends Api>(api: A, version: number, frame: Buffer): ResponseOf<A> {
    try {
      return decodeResponse(api, version, frame);
    } catch (cause) {
      const error = new ConnectionError('BAD_RESPONSE', `cannot read the response of ${this.#peer}`, cause);
      this.#link.close(error);
      throw error;
    }
  }

  #closed(cause: Error | undefined): void {
    const error =
      cause instanceof ConnectionError
        ? cause
        : new ConnectionError('CONNECTION_CLOSED', `lost the connection to ${this.#peer}`, cause);
    this.#closedBy = error;
    for (const request of this.#inFlight.splice(0)) {
      request.timer.cancel();
      request.reject(error);
    }
    if (this.#hasOpened) this.#options.onClose?.(error);
  }
}
