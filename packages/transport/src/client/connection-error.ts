const ACCESS_CODES = [
  'TLS_FAILED',
  'LOGIN_REQUIRED',
  'SASL_AUTHENTICATION_FAILED',
  'UNSUPPORTED_SASL_MECHANISM',
] as const;

export type ConnectionErrorCode =
  | 'CONNECTION_FAILED'
  | 'CONNECTION_CLOSED'
  | 'REQUEST_TIMED_OUT'
  | 'UNSUPPORTED_VERSION'
  | 'BAD_RESPONSE'
  | (typeof ACCESS_CODES)[number];

export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
  readonly code: ConnectionErrorCode;

  constructor(code: ConnectionErrorCode, message: string, cause?: unknown) {
    super(
      cause instanceof Error
        ? `${message}: ${cause.message || String((cause as NodeJS.ErrnoException).code)}`
        : message,
      {
        cause,
      },
    );
    this.code = code;
  }

  /** True if the server was reached and one side turned the other down, which trying again will not change. */
  get isAboutAccess(): boolean {
    return ACCESS_CODES.some((code) => code === this.code);
  }
}
