import type { Decoded, Fields, Init } from './field.ts';
import { Message, type Versions } from './message.ts';

/** A request and its response. Without type arguments, any API. */
export interface Api<Request extends Fields = Fields, Response extends Fields = Fields> extends Versions {
  readonly key: number;
  readonly name: string;
  /** Later versions need fields that a caller may not fill, so they are sent only when asked for. */
  readonly maxDefaultVersion?: number;
  readonly request: Message<Request>;
  readonly response: Message<Response>;
}

export interface ApiDefinition<Request extends Fields, Response extends Fields> extends Versions {
  readonly key: number;
  readonly name: string;
  readonly maxDefaultVersion?: number;
  readonly request: Request;
  readonly response: Response;
}

/** As decoded: every field is present, with its default where the version lacks it. */
export type RequestOf<A extends Api> = Decoded<A['request']['fields']>;
export type ResponseOf<A extends Api> = Decoded<A['response']['fields']>;

/** As given to the encoder, which drops the fields that the version lacks. */
export type RequestInit<A extends Api> = Init<A['request']['fields']>;
export type ResponseInit<A extends Api> = Init<A['response']['fields']>;

export function defineApi<Request extends Fields, Response extends Fields>(
  definition: ApiDefinition<Request, Response>,
): Api<Request, Response> {
  return {
    ...definition,
    request: new Message(`${definition.name} request`, definition, definition.request),
    response: new Message(`${definition.name} response`, definition, definition.response),
  };
}
