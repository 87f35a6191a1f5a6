import { STATUS_CODES } from 'node:http';

export { quote } from '@highwater/record-formats';

/** Every error that the API answers with, and its status. The codes are stable: programs branch on them. */
export const PROBLEM_STATUS = {
  malformed_request: 400,
  invalid_parameter: 400,
  invalid_topic_name: 400,
  invalid_topic_settings: 400,
  empty_body: 400,
  invalid_encoding: 400,
  invalid_json: 400,
  invalid_record: 400,
  invalid_timestamp: 400,
  key_required: 400,
  unknown_partition: 400,
  invalid_cursor: 400,
  invalid_receipt: 400,
  offset_out_of_range: 400,
  invalid_idempotency_key: 400,
  records_refused: 400,
  not_authenticated: 401,
  forbidden_origin: 403,
  forbidden_host: 403,
  not_authorized: 403,
  route_not_found: 404,
  topic_not_found: 404,
  group_not_found: 404,
  method_not_allowed: 405,
  request_timeout: 408,
  topic_exists: 409,
  topic_recreated: 409,
  log_truncated: 409,
  lease_lost: 409,
  group_in_use: 409,
  position_expired: 410,
  body_too_large: 413,
  record_too_large: 413,
  too_many_records: 413,
  unsupported_media_type: 415,
  idempotency_key_reused: 422,
  produce_incomplete: 424,
  gateway_busy: 429,
  login_throttled: 429,
  shared_state_full: 429,
  head_too_large: 431,
  internal_error: 500,
  broker_error: 502,
  brokers_unavailable: 503,
  produce_interrupted: 503,
  shared_state_unavailable: 503,
  shutting_down: 503,
} as const;

export type ProblemCode = keyof typeof PROBLEM_STATUS;

export const PROBLEM_CONTENT_TYPE = 'application/problem+json; charset=utf-8';

/** A refusal, thrown from wherever it is found and answered as RFC 9457 problem details. */
export class Problem extends Error {
  override readonly name = 'Problem';
  readonly code: ProblemCode;
  readonly status: number;
  readonly #members: Readonly<Record<string, unknown>>;

  /** `detail` names the cause and the remedy. `members` join the answer, for programs to act on. */
  constructor(code: ProblemCode, detail: string, members: Readonly<Record<string, unknown>> = {}) {
    super(detail);
    this.code = code;
    this.status = PROBLEM_STATUS[code];
    this.#members = members;
  }

  /** True promises that the same request may be sent again without storing anything twice. */
  get retriable(): boolean {
    return this.status === 408 || this.status === 429 || this.status === 503;
  }

  toJSON(): Record<string, unknown> {
    const { status, code, message: detail, retriable } = this;
    return { title: STATUS_CODES[status], status, code, detail, retriable, ...this.#members };
  }
}

export function loginRequired(): Problem {
  return new Problem(
    'not_authenticated',
    'The cluster requires a login. Send a user name and password by HTTP Basic, as curl -u does.',
  );
}

/** The same for an unknown user, a wrong password, and one that was right until a moment ago. */
export function loginRefused(): Problem {
  return new Problem('not_authenticated', 'The user name or password is wrong, or no longer valid.');
}
