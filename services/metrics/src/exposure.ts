/** Who gets to see the names of the cluster's topics and groups on this service's port. */
import { setTimeout as sleep } from 'node:timers/promises';
import {
  clientAddress,
  Cluster,
  describePermissions,
  type Environment,
  KafkaError,
  LoginThrottle,
  MAX_PASSWORD_BYTES,
  MAX_USER_NAME_BYTES,
  permits,
} from '@highwater/client';
import {
  type Credentials,
  inRounds,
  type Logger,
  type NamedResource,
  type Viewer,
  type Visibility,
} from '@highwater/runtime';
import type { Surveyor } from './surveyor.ts';

/** Short at first, since the brokers may only be starting. */
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 60_000;

/** Brokers hold each wrong password against this service's address, once for each mechanism, so it allows fewer. */
const LOGIN_LIMITS = {
  forOneUser: { burstCount: 5, intervalMs: 3_000 },
  forAllUsers: { burstCount: 40, intervalMs: 250 },
  maxRecords: 20_000,
};
/** For a login's wait for its turn, and again for the brokers' verdict. */
const LOGIN_TIMEOUT_MS = 3_000;
/** A user may have either credential, and the brokers do not say which. Neither sends them the password. */
const MECHANISMS = ['SCRAM-SHA-512', 'SCRAM-SHA-256'] as const;

/** Checks the logins of scrapes. It keeps no verdict, so a changed password or ACL holds from the next scrape. */
export class ScrapeLogins {
  readonly #surveyor: Surveyor;
  readonly #own: Environment['login'];
  readonly #logger: Logger;
  readonly #throttle = new LoginThrottle(LOGIN_LIMITS);
  /** The mechanism that each user last logged in with, so that the brokers do not count a failure at every scrape. */
  readonly #mechanisms = new Map<string, (typeof MECHANISMS)[number]>();
  readonly #isLoginRequired = inRounds(() => this.#surveyor.requiresLogin());
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(surveyor: Surveyor, own: Environment['login'], logger: Logger) {
    this.#surveyor = surveyor;
    this.#own = own;
    this.#logger = logger;
  }

  /** Nothing is visible if no broker says what is. */
  async visibility(viewer: Viewer, resources: readonly NamedResource[]): Promise<Visibility> {
    const isRequired = await this.#isLoginRequired();
    if (isRequired === false) return resources.map(() => true);
    const { credentials } = viewer;
    if (isRequired === undefined || credentials === undefined) return [];
    const { user, password } = credentials;
    if (Buffer.byteLength(user) > MAX_USER_NAME_BYTES || Buffer.byteLength(password) > MAX_PASSWORD_BYTES)
      return 'wrong';

    const host = clientAddress(viewer.address.host);
    const isThrottled = (): boolean => this.#throttle.waitMs(host, user, performance.now()) > 0;
    const refuse = (): Visibility => {
      this.#throttle.charge(host, user, performance.now());
      // The name is left out, since it may be a password that was typed in the wrong place.
      this.#logger.info({ address: host }, 'refused a login');
      return 'wrong';
    };
    if (isThrottled()) return 'throttled';
    // The series were collected as this user. Passing on guesses at its password would slow this service's own logins.
    if (user === this.#own?.username)
      return this.#own.hasPassword(password) ? resources.map(() => true) : refuse();

    // One at a time, so that parallel guesses cannot pass the throttle together, or use up what brokers allow this host.
    const deadlineMs = performance.now() + LOGIN_TIMEOUT_MS;
    const turn = this.#lastTurn.then(async () => {
      if (!viewer.isOpen || performance.now() > deadlineMs || isThrottled()) return 'throttled';
      return (await this.#askBrokers(credentials, resources)) ?? refuse();
    });
    this.#lastTurn = turn.catch(() => undefined);
    return turn;
  }

  /** Undefined if they refuse the login. */
  async #askBrokers(
    { user: username, password }: Credentials,
    resources: readonly NamedResource[],
  ): Promise<boolean[] | undefined> {
    for (const mechanism of new Set([this.#mechanisms.get(username) ?? MECHANISMS[0], ...MECHANISMS])) {
      const cluster = new Cluster({
        ...this.#surveyor.clientOptions(),
        sasl: { mechanism, username, password },
      });
      try {
        const permissions = await describePermissions(cluster, resources, LOGIN_TIMEOUT_MS);
        this.#mechanisms.set(username, mechanism);
        return permissions.map((granted) => permits(granted, 'Describe'));
      } catch (error) {
        if (!(error instanceof KafkaError)) throw error;
        if (error.code !== 'SASL_AUTHENTICATION_FAILED') return [];
      } finally {
        cluster.close();
      }
    }
    return undefined;
  }
}

/** Warns once if the cluster turns out to have no authentication, now or later. It ends then, or at `signal`. */
export async function warnIfClusterIsOpen(
  surveyor: Surveyor,
  address: { readonly host: string; readonly port: number },
  logger: Logger,
  signal: AbortSignal,
): Promise<void> {
  for (let pauseMs = FIRST_PAUSE_MS; (await surveyor.requiresLogin()) !== false;) {
    if (!(await sleep(pauseMs, true, { signal }).catch(() => false))) return;
    pauseMs = Math.min(pauseMs * 2, MAX_PAUSE_MS);
  }
  logger.warn(
    address,
    'listening beyond loopback, for a cluster without authentication: anyone who reaches this port sees the names of its topics and groups, and anyone who reaches a broker can read and write them. Start the controllers with --admin-password',
  );
}
