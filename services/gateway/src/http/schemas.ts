/** The types and schemas that both versions of the API use. */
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

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

export const CLOSED = { additionalProperties: false } as const;
export const MAX_INT32 = 2 ** 31 - 1;

export const TopicName = Type.String({
  pattern: '^(?!\\.\\.?$)[a-zA-Z0-9._-]{1,249}$',
  description: 'A name has 1 to 249 ASCII letters, digits, ".", "_" and "-", and is not "." or "..".',
  examples: ['orders'],
});

export function partitionNumber(description: string): Type.TInteger {
  return Type.Integer({ minimum: 0, maximum: MAX_INT32, description });
}
