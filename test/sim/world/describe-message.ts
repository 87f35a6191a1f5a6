import * as metadata from '@highwater/metadata';
import * as protocol from '@highwater/protocol';
import { decodeMessage, type Message } from './messages.ts';

const isApi = (value: unknown): value is protocol.Api =>
  typeof value === 'object' && value !== null && 'key' in value && 'request' in value;

const exported: unknown[] = [...Object.values(protocol), ...Object.values(metadata)];
const APIS = new Map(exported.filter(isApi).map((api) => [api.key, api]));

/** They are the same in every message, and would bury what is not. */
const DULL_FIELDS = new Set(
  (
    'throttleTimeMs maxBytes minBytes partitionMaxBytes sessionId isolationLevel lastStableOffset ' +
    'apiKeys configs hash clusterId isBlank isAuthenticationOn endpoints nodeEndpoints replicaDirectoryId'
  ).split(' '),
);

/** A message on one line, for the trace. */
export function describeMessage(message: Message, frame: Buffer): string {
  const api = APIS.get(message.apiKey);
  if (api === undefined) return `${message.kind} of API ${message.apiKey}`;
  return `${api.name} ${message.kind} ${show(decodeMessage(api, message, frame))}`;
}

/** Leaves out fields that are empty, or -1 for none. */
export function show(value: unknown): string {
  if (Buffer.isBuffer(value)) return value.length === 0 ? '' : `<${value.length} bytes>`;
  if (value instanceof Error) return value.message;
  if (Array.isArray(value)) return value.length === 0 ? '' : `[${value.map(show).join(' ')}]`;
  if (typeof value === 'string') return value;
  if (typeof value === 'number' || typeof value === 'boolean') return value === -1 ? '' : String(value);
  if (typeof value !== 'object' || value === null) return '';
  const fields = Object.entries(value).flatMap(([name, field]) => {
    if (name === 'errorCode') return field === 0 ? [] : protocol.errorName(Number(field));
    const text = DULL_FIELDS.has(name) ? '' : show(field);
    return text === '' ? [] : `${name}=${text}`;
  });
  return fields.length === 0 ? '' : `{${fields.join(' ')}}`;
}
