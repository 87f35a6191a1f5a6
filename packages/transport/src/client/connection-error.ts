export type ConnectionErrorCode =
  | 'CONNECTION_FAILED'
  | 'CONNECTION_CLOSED'
  | 'REQUEST_TIMED_OUT'
  | 'UNSUPPORTED_VERSION'
  | 'BAD_RESPONSE'
  | 'TLS_FAILED'
  | 'LOGIN_REQUIRED'
  | 'SASL_AUTHENTICATION_FAILED'
  | 'UNSUPPORTED_SASL_MECHANISM';

const ACCESS_CODES: readonly ConnectionErrorCode[] = [
  'TLS_FAILED',
  'LOGIN_REQUIRED',
  'SASL_AUTHENTICATION_FAILED',
  'UNSUPPORTED_SASL_MECHANISM',
];

export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
  readonly code: ConnectionErrorCode;

  constructor(code: ConnectionErrorCode, message: string, cause?: unknown) {
    super(cause instanceof Error ? `${message}: ${cause.message || String(codeOf(cause))}` : message, {
      cause,
    });
    this.code = code;
  }

  /** True if the server was reached and one side turned the other down, which trying again will not change. */
  get isAboutAccess(): boolean {
    return ACCESS_CODES.includes(this.code);
  }
}

function codeOf(error: unknown): unknown {
  return error instanceof Error && 'code' in error ? error.code : undefined;
}
