import { CHANGE_TIMEOUT_MS, READ_TIMEOUT_MS } from '../limits.ts';
import { currentLogin, type Login, logOut, session } from './session.ts';

/** The gateway's problem details, or a failure to get any. */
export class Problem extends Error {
  readonly code: string;
  readonly isRetriable: boolean;

  constructor(code: string, detail: string, isRetriable = false) {
    super(detail);
    this.code = code;
    this.isRetriable = isRetriable;
  }
}

export const UNREACHABLE = 'gateway_unreachable';

/** For the console's own checks. */
export function invalid(detail: string): Problem {
  return new Problem('invalid_input', detail);
}

export function asProblem(error: unknown): Problem {
  return error instanceof Problem ? error : new Problem('console_error', String(error));
}

export interface RequestOptions {
  readonly method?: 'POST' | 'DELETE';
  /** JSON text. */
  readonly body?: string;
  /** Given by requests that only read, which may be abandoned. */
  readonly signal?: AbortSignal;
}

export function topicPath(name: string): string {
  return `v1/topics/${segment(name)}`;
}

export function groupPath(name: string): string {
  return `v1/groups/${segment(name)}`;
}

function segment(name: string): string {
  if (name === '.' || name === '..') throw invalid(`The name "${name}" cannot be part of a URL.`);
  return encodeURIComponent(name);
}

/** Calls the API as the current user, whom a refused login logs out. `path` is relative, for a proxy's prefix. */
export async function request<Answer>(path: string, options: RequestOptions = {}): Promise<Answer> {
  const before = session.value;
  const login = currentLogin();
  try {
    return await requestAs<Answer>(login, path, options);
  } catch (error) {
    const { code, message } = asProblem(error);
    if ((code === 'not_authenticated' || code === 'login_throttled') && session.value === before)
      logOut(login && `You were logged out. ${message}`);
    throw error;
  }
}

export async function requestAs<Answer>(
  login: Login | undefined,
  path: string,
  { method, body, signal }: RequestOptions = {},
): Promise<Answer> {
  const isChange = method !== undefined && signal === undefined;
  const timeout = AbortSignal.timeout(isChange ? CHANGE_TIMEOUT_MS : READ_TIMEOUT_MS);
  const unreachable = (what: string): Problem =>
    new Problem(
      UNREACHABLE,
      isChange ? `${what} Check whether the change was made before you repeat it.` : what,
      true,
    );
  let response: Response;
  let text: string;
  try {
    response = await fetch(path, {
      method,
      body,
      headers: {
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...(login && { authorization: login.authorization }),
      },
      // Otherwise the browser answers a 401 with a password prompt of its own, and remembers what is typed there.
      credentials: 'omit',
      cache: 'no-store',
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    text = await response.text();
  } catch {
    throw unreachable('The gateway does not answer.');
  }
  if (response.ok) return (text === '' ? undefined : JSON.parse(text)) as Answer;
  if (response.headers.get('content-type')?.startsWith('application/problem+json') !== true)
    throw unreachable(`Something before the gateway answered with status ${response.status}.`);
  const { code, detail, retriable } = JSON.parse(text) as {
    code: string;
    detail: string;
    retriable: boolean;
  };
  throw new Problem(code, detail, retriable);
}

/** The command that makes a request from a shell. */
export function curl(path: string, body?: string): string {
  const user = currentLogin()?.user;
  const words = [
    ...(user === undefined ? [] : ['-u', user]),
    new URL(path, location.href).href,
    ...(body === undefined ? [] : ['-d', body]),
  ];
  const quoted = words.map((word) =>
    /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`,
  );
  return `curl ${quoted.join(' ')}`;
}

/** The command that stores a first record. */
export function curlHello(topic = 'greetings'): string {
  return curl(`${topicPath(topic)}/records`, '{"value": "hello"}');
}
