import { randomUuid } from '@highwater/protocol';
import { type Clock, KeyedMutex, Mutex, type Random, sleep } from '@highwater/runtime/core';
import { clientAddress } from '../net/address.ts';
import type { Peer } from '../net/network.ts';
import { type LoginLimits, LoginThrottle } from './login-throttle.ts';
import {
  hmac,
  isSameKey,
  isValidProof,
  matchesPassword,
  MIN_ITERATIONS,
  newSalt,
  SCRAM_MECHANISMS,
  SCRAM_SHA_512,
  type ScramCredential,
  type ScramMechanism,
} from './scram.ts';
import { checkUser, LoginError, parseClientFinal, parseClientFirst, parsePlain } from './tokens.ts';

/** The name under which a cluster's nodes log in to each other, with its secret. No user can take it. */
export const CLUSTER_USER = 'highwater:cluster';

/** How fast one host may fail to log in. Logins that succeed are not counted. */
export const LOGIN_LIMITS: LoginLimits = {
  forOneUser: { burstCount: 10, intervalMs: 1_000 },
  forAllUsers: { burstCount: 100, intervalMs: 50 },
  maxRecords: 50_000,
};
/** A login that the throttle would hold for longer loses its connection, without a verdict. */
export const MAX_THROTTLE_MS = 5_000;
/** Keeps a client that retries at once from spinning. Kafka waits as long. */
const REFUSAL_DELAY_MS = 100;

export interface Accounts {
  /** None for an unknown user. Several for one mechanism must share their salt and iterations. */
  credentialsOf(user: string): readonly ScramCredential[];
  /** Secret, lasting and the same on all of a cluster's servers. The salts of unknown users are made from it. */
  decoyKey(): string;
}

export interface AuthenticatorOptions {
  readonly accounts: Accounts;
  readonly clock: Clock;
  readonly random: Random;
  /** `user` is left out if there is no such user, since it may then be a password typed in the wrong place. */
  readonly onRefusal: (peer: Peer, user: string | undefined) => void;
}

/** Who has logged in, and by which credential. */
export interface Identity {
  readonly user: string;
  readonly credential: ScramCredential;
}

/** Takes the client's next token. Throws `LoginError` to refuse, and `LoginOverloadError` to give no verdict. */
export type TokenHandler = (token: Buffer) => LoginProgress | Promise<LoginProgress>;
export type LoginProgress = { readonly answer: Buffer } & (
  { readonly next: TokenHandler } | { readonly identity: Identity }
);

export class LoginOverloadError extends Error {
  override readonly name = 'LoginOverloadError';
}

/** Checks passwords for all listeners of one node. An unknown user goes through the same exchange as a known one. */
export class Authenticator {
  readonly #options: AuthenticatorOptions;
  readonly #throttle = new LoginThrottle(LOGIN_LIMITS);
  /** One password is hashed at a time, which leaves the rest of the thread pool to the disk. */
  readonly #hashing = new Mutex();
  /** A host has one login in the queue for `#hashing`, so one with many logins delays another by only one hash. */
  readonly #hashingByHost = new KeyedMutex<string>();

  constructor(options: AuthenticatorOptions) {
    this.#options = options;
  }

  /** Undefined for a mechanism that is not served. */
  begin(mechanismName: string, peer: Peer): TokenHandler | undefined {
    if (mechanismName === 'PLAIN') return (token) => this.#checkPlain(token, peer);
    const mechanism = SCRAM_MECHANISMS.find(({ name }) => name === mechanismName);
    return mechanism && ((token) => this.#challenge(mechanism, token, peer));
  }

  /** False once the credential has been removed or replaced. */
  isCurrent({ user, credential }: Identity): boolean {
    const credentials = this.#options.accounts.credentialsOf(user);
    return credentials.some(({ storedKey }) => isSameKey(storedKey, credential.storedKey));
  }

  /** For logins that send the password itself. It throws as a `TokenHandler` does. */
  async checkPassword(peer: Peer, user: string, password: string): Promise<Identity> {
    if (user === CLUSTER_USER) throw new LoginError('nodes log in with SCRAM');
    checkUser(user);
    const candidates = SCRAM_MECHANISMS.flatMap((mechanism) => this.#credentials(user, mechanism));
    await this.#throttled(peer, user, () => undefined);
    const findMatch = async (): Promise<ScramCredential | undefined> => {
      for (const candidate of candidates)
        if (peer.isOpen && (await matchesPassword(candidate, password))) return candidate;
      return undefined;
    };
    const host = clientAddress(peer.address.host);
    return this.#decide(peer, user, await this.#hashingByHost.run(host, () => this.#hashing.run(findMatch)));
  }

  async #checkPlain(token: Buffer, peer: Peer): Promise<LoginProgress> {
    const { user, password } = parsePlain(token);
    return { answer: Buffer.alloc(0), identity: await this.checkPassword(peer, user, password) };
  }

  #challenge(mechanism: ScramMechanism, token: Buffer, peer: Peer): LoginProgress {
    const first = parseClientFirst(token);
    const candidates = this.#credentials(first.user, mechanism);
    const [{ salt, iterations }] = candidates;
    const nonce = first.nonce + randomUuid(this.#options.random);
    const challenge = `r=${nonce},s=${salt.toString('base64')},i=${iterations}`;
    const next: TokenHandler = async (finalToken) => {
      const final = parseClientFinal(finalToken);
      // librdkafka before 2.6.1 puts its own nonce in front once more.
      if (![nonce, first.nonce + nonce].includes(final.nonce) || final.header !== first.header)
        throw new LoginError('the SCRAM token belongs to another exchange');
      const transcript = `${first.bare},${challenge},${final.bare}`;
      const proven = candidates.find((candidate) =>
        isValidProof(mechanism, candidate, transcript, final.proof),
      );
      const identity = await this.#decide(peer, first.user, proven);
      const signature = hmac(mechanism, identity.credential.serverKey, transcript);
      return { answer: Buffer.from(`v=${signature.toString('base64')}`), identity };
    };
    return { answer: Buffer.from(challenge), next };
  }

  /** The user's credentials for `mechanism`, or else a decoy that no password fits. */
  #credentials(user: string, mechanism: ScramMechanism): [ScramCredential, ...ScramCredential[]] {
    const { accounts } = this.#options;
    const noise = hmac(SCRAM_SHA_512, accounts.decoyKey(), `${mechanism.name} ${user}`);
    let position = 0;
    const salt = newSalt(() => noise.readUInt16BE(2 * position++) / 2 ** 16);
    const noKey = Buffer.alloc(mechanism.keyBytes);
    const decoy = {
      mechanism: mechanism.code,
      iterations: MIN_ITERATIONS,
      salt,
      storedKey: noKey,
      serverKey: noKey,
    };
    const [first = decoy, ...rest] = accounts
      .credentialsOf(user)
      .filter((own) => own.mechanism === mechanism.code);
    return [first, ...rest];
  }

  async #decide(peer: Peer, user: string, credential: ScramCredential | undefined): Promise<Identity> {
    const { accounts, clock, onRefusal } = this.#options;
    const identity = await this.#throttled(peer, user, () => {
      if (credential !== undefined && this.isCurrent({ user, credential })) return { user, credential };
      // Nodes are never throttled, so counting their failures would run up their host's wait without bound.
      if (user !== CLUSTER_USER)
        this.#throttle.charge(clientAddress(peer.address.host), user, clock.monotonicMs());
      return undefined;
    });
    if (identity !== undefined) return identity;
    onRefusal(peer, accounts.credentialsOf(user).length > 0 ? user : undefined);
    await sleep(clock, REFUSAL_DELAY_MS);
    throw new LoginError(
      user === CLUSTER_USER ? 'the cluster secrets differ' : 'wrong user name or password',
    );
  }

  /** Runs `act` once the throttle allows. Nodes never wait: their secret is too long to guess, and replication must go on. */
  async #throttled<T>(peer: Peer, user: string, act: () => T): Promise<T> {
    const { clock } = this.#options;
    const deadlineMs = clock.monotonicMs() + MAX_THROTTLE_MS;
    while (true) {
      const nowMs = clock.monotonicMs();
      const waitMs =
        user === CLUSTER_USER ? 0 : this.#throttle.waitMs(clientAddress(peer.address.host), user, nowMs);
      if (!peer.isOpen || nowMs + waitMs > deadlineMs)
        throw new LoginOverloadError('too many logins have failed');
      if (waitMs === 0) return act();
      await sleep(clock, waitMs);
    }
  }
}
