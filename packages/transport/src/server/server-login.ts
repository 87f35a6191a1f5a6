import { ErrorCode, type ResponseInit, SaslAuthenticate, SaslHandshake } from '@highwater/protocol';
import type { Clock, Timer } from '@highwater/runtime/core';
import type { Link, Peer } from '../net/network.ts';
import {
  type Authenticator,
  type Identity,
  LoginOverloadError,
  type TokenHandler,
} from '../sasl/authenticator.ts';
import { SASL_MECHANISMS } from '../sasl/scram.ts';
import { LoginError } from '../sasl/tokens.ts';
import { CLOSE_CONNECTION, type Handler, handler, type Reply } from './handler.ts';

/** A connection that has not logged in by then is closed. */
export const LOGIN_TIMEOUT_MS = 15_000;
/** A longer request before the login closes its connection. */
export const MAX_ANONYMOUS_FRAME_BYTES = 16 * 1024;
const NO_BYTES = Buffer.alloc(0);

/** How one listener treats logins. */
export interface LoginPolicy {
  readonly authenticator: Authenticator;
  /** A client may log in even if it need not. Call `RequestServer.reviewLogins` when the answer changes. */
  isRequired(): boolean;
}

export interface LoginConnection extends Peer {
  /** Closes once the reply has been sent. */
  drain(): void;
  close(error?: Error): void;
}

/** The server's side of one connection's SASL exchange. It gets one attempt, and a refusal closes it. */
export class ServerLogin {
  readonly #policy: LoginPolicy;
  readonly #wasRequired: boolean;
  readonly #connection: LoginConnection;
  readonly #link: Pick<Link, 'limitFrames'>;
  /** Set exactly while the connection must log in and has not. */
  #deadline: Timer | undefined;
  #hasBegun = false;
  #next: TokenHandler | undefined;
  #usesBareTokens = false;
  #identity: Identity | undefined;

  constructor(policy: LoginPolicy, connection: LoginConnection, link: Pick<Link, 'limitFrames'>) {
    this.#policy = policy;
    this.#wasRequired = policy.isRequired();
    this.#connection = connection;
    this.#link = link;
  }

  /** Call it before the link starts. */
  start(clock: Clock): void {
    if (!this.#wasRequired) return;
    this.#link.limitFrames(MAX_ANONYMOUS_FRAME_BYTES);
    this.#deadline = clock.schedule(LOGIN_TIMEOUT_MS, () => this.#connection.close());
  }

  close(): void {
    this.#deadline?.cancel();
  }

  /** The connection must log in, and has not. */
  get isPending(): boolean {
    return this.#deadline !== undefined;
  }

  get hasPolicyChanged(): boolean {
    return this.#wasRequired !== this.#policy.isRequired();
  }

  get user(): string | undefined {
    return this.#identity?.user;
  }

  get isRevoked(): boolean {
    return this.#identity !== undefined && !this.#policy.authenticator.isCurrent(this.#identity);
  }

  /** The next frame is a token without a request header, as after version 0 of the handshake. */
  get expectsBareToken(): boolean {
    return this.#usesBareTokens && this.#next !== undefined;
  }

  handshake(mechanism: string, version: number): ResponseInit<typeof SaslHandshake> {
    this.#next = this.#hasBegun ? undefined : this.#policy.authenticator.begin(mechanism, this.#connection);
    const refusal = this.#hasBegun ? ErrorCode.ILLEGAL_SASL_STATE : ErrorCode.UNSUPPORTED_SASL_MECHANISM;
    this.#hasBegun = true;
    this.#usesBareTokens = version === 0;
    if (this.#next === undefined) this.#connection.drain();
    return { errorCode: this.#next === undefined ? refusal : ErrorCode.NONE, mechanisms: SASL_MECHANISMS };
  }

  async authenticate(token: Buffer): Promise<Reply<typeof SaslAuthenticate>> {
    const handleToken = this.#next;
    this.#next = undefined;
    if (handleToken === undefined) return this.#refuse(ErrorCode.ILLEGAL_SASL_STATE, 'no login is under way');
    try {
      const progress = await handleToken(token);
      if ('next' in progress) this.#next = progress.next;
      else this.#admit(progress.identity);
      return { authBytes: progress.answer };
    } catch (error) {
      if (error instanceof LoginError)
        return this.#refuse(ErrorCode.SASL_AUTHENTICATION_FAILED, error.message);
      if (!(error instanceof LoginOverloadError)) throw error;
      this.#connection.close(error);
      return CLOSE_CONNECTION;
    }
  }

  /** Bare tokens have no room for an error, so closing is the only refusal. */
  async answerBareToken(token: Buffer): Promise<Buffer[] | typeof CLOSE_CONNECTION> {
    const reply = await this.authenticate(token);
    if (typeof reply === 'symbol' || reply.errorCode !== undefined) return CLOSE_CONNECTION;
    const lengthPrefix = Buffer.alloc(4);
    lengthPrefix.writeInt32BE(reply.authBytes.length);
    return [Buffer.concat([lengthPrefix, reply.authBytes])];
  }

  #admit(identity: Identity): void {
    this.#identity = identity;
    this.#deadline?.cancel();
    this.#deadline = undefined;
    this.#link.limitFrames(Infinity);
  }

  #refuse(errorCode: number, cause: string): ResponseInit<typeof SaslAuthenticate> {
    this.#connection.drain();
    return { errorCode, errorMessage: `Authentication failed: ${cause}`, authBytes: NO_BYTES };
  }
}

export const LOGIN_HANDLERS: readonly Handler[] = [
  handler(
    SaslHandshake,
    ({ mechanism }, { login, version }) => login?.handshake(mechanism, version) ?? CLOSE_CONNECTION,
    { needsNoLogin: true },
  ),
  handler(
    SaslAuthenticate,
    ({ authBytes }, { login }) => login?.authenticate(authBytes) ?? CLOSE_CONNECTION,
    {
      needsNoLogin: true,
    },
  ),
];
