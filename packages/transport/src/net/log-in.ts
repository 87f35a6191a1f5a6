import {
  type Api,
  describeError,
  ErrorCode,
  type RequestInit,
  type ResponseOf,
  SaslAuthenticate,
  SaslHandshake,
} from '@highwater/protocol';
import type { Login } from '../sasl/login.ts';
import { LoginError } from '../sasl/tokens.ts';
import { type Address, formatAddress } from './address.ts';
import { ConnectionError } from './connection-error.ts';

interface Connection {
  readonly address: Address;
  serves(api: Api): boolean;
  request<A extends Api>(
    api: A,
    body: RequestInit<A>,
    options: { timeoutMs: number },
  ): Promise<ResponseOf<A>>;
}

/** Runs a login over a connection that has just learned the server's versions. */
export async function logIn(connection: Connection, login: Login, timeoutMs: number): Promise<void> {
  const { mechanism, username } = login;
  const peer = formatAddress(connection.address);
  const handshake = connection.serves(SaslAuthenticate)
    ? await connection.request(SaslHandshake, { mechanism }, { timeoutMs })
    : undefined;
  if (handshake?.errorCode !== ErrorCode.NONE) {
    const offered = handshake?.mechanisms.join(', ');
    const problem = offered ? `takes ${offered}, and not ${mechanism}` : 'takes no logins';
    throw new ConnectionError('UNSUPPORTED_SASL_MECHANISM', `${peer} ${problem}`);
  }
  try {
    await login.run(async (authBytes) => {
      const response = await connection.request(SaslAuthenticate, { authBytes }, { timeoutMs });
      if (response.errorCode === ErrorCode.NONE) return Buffer.from(response.authBytes);
      throw new LoginError(response.errorMessage ?? describeError(response.errorCode));
    });
  } catch (error) {
    if (!(error instanceof LoginError)) throw error;
    const message = `cannot log in to ${peer} as ${JSON.stringify(username)}`;
    throw new ConnectionError('SASL_AUTHENTICATION_FAILED', message, error);
  }
}
