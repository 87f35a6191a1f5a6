/**
 * Messages with their headers. The encoders return a whole frame, length prefix included, in parts that
 * are never overwritten; records of 4 KiB or more are not copied, so they must stay unchanged until sent.
 * The decoders take a frame without its prefix and, like Kafka, ignore bytes after the message's end.
 */
import { ErrorCode } from '../errors/index.ts';
import type { FramePart } from './frame-part.ts';
import type { Api, RequestInit, RequestOf, ResponseInit, ResponseOf } from './api.ts';
import { type Codec, MAX_ELEMENTS, MAX_REQUEST_ELEMENTS } from './message.ts';
import { Reader } from './reader.ts';
import { writer } from './writer.ts';

const API_VERSIONS_KEY = 18;
const LENGTH_PREFIX_BYTES = 4;
const CORRELATION_ID_BYTES = 4;

export interface RequestHeader {
  readonly apiKey: number;
  readonly apiVersion: number;
  readonly correlationId: number;
  readonly clientId: string | null;
  /** Where the client id ends. In a flexible version, the header's tagged fields come before the body. */
  readonly bodyOffset: number;
}

export function encodeRequest<A extends Api>(
  api: A,
  version: number,
  header: Pick<RequestHeader, 'correlationId' | 'clientId'>,
  body: RequestInit<A>,
): FramePart[] {
  const codec = api.request.forEncoding(version);
  beginFrame();
  writer.int16(api.key, 'the API key');
  writer.int16(version, 'the API version');
  writer.int32(header.correlationId, 'the correlation id');
  // The client id is never compact, so that a broker can read it without knowing the version.
  if (header.clientId === null) writer.int16(-1, 'the client id');
  else writer.string(header.clientId, false, 'the client id');
  if (codec.flexible) writer.varint(0);
  codec.write(writer, body);
  return finishFrame();
}

export function encodeResponse<A extends Api>(
  api: A,
  version: number,
  correlationId: number,
  body: ResponseInit<A>,
): FramePart[] {
  const codec = api.response.forEncoding(version);
  beginFrame();
  writer.int32(correlationId, 'the correlation id');
  if (hasTaggedResponseHeader(api, codec)) writer.varint(0);
  codec.write(writer, body);
  return finishFrame();
}

/** Reads the part of the header that all requests share, so it works for unknown keys and versions. */
export function decodeRequestHeader(frame: Buffer): RequestHeader {
  const reader = new Reader(frame, 0, 'request header', 0);
  return {
    apiKey: reader.int16(),
    apiVersion: reader.int16(),
    correlationId: reader.int32(),
    clientId: reader.string(false, true),
    bodyOffset: reader.position,
  };
}

/** `footprint` is raised by about what the request takes on the heap while it is handled. */
export function decodeRequest<A extends Api>(
  api: A,
  header: RequestHeader,
  frame: Buffer,
  footprint?: { sizeBytes: number },
): RequestOf<A> {
  const codec = api.request.forDecoding(header.apiVersion);
  const reader = codec.reader(frame, header.bodyOffset, MAX_REQUEST_ELEMENTS);
  if (codec.flexible) reader.skipTaggedFields();
  const request = codec.read(reader) as RequestOf<A>;
  if (footprint !== undefined) footprint.sizeBytes += reader.heapBytes;
  return request;
}

/** `version` is that of the request. The caller has matched the correlation id that starts the frame. */
export function decodeResponse<A extends Api>(api: A, version: number, frame: Buffer): ResponseOf<A> {
  const codec = api.response.forDecoding(isVersionRefusal(api, frame) ? 0 : version);
  const reader = codec.reader(frame, 0, MAX_ELEMENTS);
  reader.skip(CORRELATION_ID_BYTES);
  if (hasTaggedResponseHeader(api, codec)) reader.skipTaggedFields();
  return codec.read(reader) as ResponseOf<A>;
}

/** A client reads the ApiVersions response before it knows the broker, so that header never changes. */
function hasTaggedResponseHeader(api: Api, codec: Codec): boolean {
  return codec.flexible && api.key !== API_VERSIONS_KEY;
}

/** A broker that does not know the version of an ApiVersions request answers in version 0 (KIP-511). */
function isVersionRefusal(api: Api, frame: Buffer): boolean {
  return (
    api.key === API_VERSIONS_KEY &&
    frame.length >= CORRELATION_ID_BYTES + 2 &&
    frame.readInt16BE(CORRELATION_ID_BYTES) === ErrorCode.UNSUPPORTED_VERSION
  );
}

function beginFrame(): void {
  writer.begin();
  writer.int32(0, 'the frame length');
}

function finishFrame(): FramePart[] {
  const sizeBytes = writer.sizeBytes - LENGTH_PREFIX_BYTES;
  const parts = writer.finish();
  (parts[0] as Buffer).writeInt32BE(sizeBytes);
  return parts;
}
