/** The server's type, and the parts from which routes build their schemas. */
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
import { MAX_INT32 } from '../limits.ts';

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

export const CLOSED = { additionalProperties: false } as const;

export const Base64 = Type.Optional(Type.String({ contentEncoding: 'base64' }));

export const TopicName = Type.String({
  pattern: '^(?!\\.\\.?$)[a-zA-Z0-9._-]{1,249}$',
  description: 'A name has 1 to 249 ASCII letters, digits, ".", "_" and "-", and is not "." or "..".',
  examples: ['orders'],
});

export function partitionNumber(description: string): Type.TInteger {
  return Type.Integer({ minimum: 0, maximum: MAX_INT32, description });
}

export function optionalInteger(
  minimum: number,
  maximum: number,
  description: string,
): Type.TOptional<Type.TInteger> {
  return Type.Optional(Type.Integer({ minimum, maximum, description }));
}

export function oneOf<Values extends string[]>(
  values: readonly [...Values],
  description?: string,
): Type.TEnum<Values> {
  return Type.Enum(values, { type: 'string', ...(description && { description }) });
}

export function orNull<Schema extends Type.TSchema>(
  schema: Schema,
  description?: string,
): Type.TUnion<[Schema, Type.TNull]> {
  return Type.Union([schema, Type.Null()], description ? { description } : {});
}
