import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
// A namespace import lets the bundler drop the builders that go unused, which are most of TypeBox.
import * as Type from 'typebox';
import type { WorkerCounters } from '../groups/counters.ts';
import type { Traffic } from '../http/traffic.ts';
import type { IdempotencyOptions } from '../idempotency/keyed-producer.ts';
import { PROBLEM_STATUS } from '../problem.ts';

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

/** What routes have whoever calls. The brokers and the shared state come with a request's `Caller`. */
export interface RouteContext {
  readonly options: IdempotencyOptions;
  /** Resolves if the gateway has anything to serve. */
  readonly checkReady: () => Promise<void>;
  readonly traffic: Traffic;
  readonly workerCounters: WorkerCounters;
}

export const JSON_CONTENT_TYPE = 'application/json; charset=utf-8';
export const CLOSED = { additionalProperties: false } as const;
export const MAX_INT32 = 2 ** 31 - 1;

export const TopicName = Type.String({
  pattern: '^(?!\\.\\.?$)[a-zA-Z0-9._-]{1,249}$',
  description: 'A name has 1 to 249 ASCII letters, digits, ".", "_" and "-", and is not "." or "..".',
  examples: ['orders'],
});

export const TopicParams = Type.Object({ topic: TopicName });
export const NoQuery = Type.Object({}, CLOSED);

export function partitionNumber(description: string): Type.TInteger {
  return Type.Integer({ minimum: 0, maximum: MAX_INT32, description });
}

export const ProblemDetails = Type.Object({
  title: Type.String(),
  status: Type.Integer(),
  code: Type.Enum(Object.keys(PROBLEM_STATUS), { type: 'string', description: 'Stable: branch on this.' }),
  detail: Type.String({ description: 'The cause and the remedy, for people.' }),
  retriable: Type.Boolean({ description: 'Whether sending the same request again is safe and may help.' }),
});

export function problemResponse(description: string, schema: Type.TSchema = ProblemDetails): object {
  return { description, content: { 'application/problem+json': { schema } } };
}

const header = (description: string): object => ({ type: 'string', description });

export const PUBLIC_PROBLEMS = { default: problemResponse('A refusal or a failure.') };

export const PROBLEMS = {
  401: {
    ...problemResponse('Authentication is on, and the user name or password is missing or wrong.'),
    headers: { 'WWW-Authenticate': header('The Basic challenge.') },
  },
  403: problemResponse('The user lacks a permission, or the Origin or Host is not allowed.'),
  429: {
    ...problemResponse('Too many logins have failed, or the gateway or the share of this user is full.'),
    headers: { 'Retry-After': header('Seconds to wait.') },
  },
  ...PUBLIC_PROBLEMS,
};
