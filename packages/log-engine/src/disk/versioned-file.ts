import { crc32c } from '@node-rs/crc32';
import { NewerFormatError } from '../errors.ts';
import type { Disk } from './disk.ts';

/** The latest version of each kind of file. A file is written in the earliest that can hold its value. */
const LATEST_VERSIONS = { meta: 1, checkpoint: 2, producers: 2, swap: 1 };
const HEADER = /^highwater-([a-z]+) (\d{1,9})\b(?: ([0-9a-f]{8})\n)?/;
const MAX_HEADER_BYTES = 64;

type FileKind = keyof typeof LATEST_VERSIONS;

export type Loaded<T> =
  { readonly state: 'intact'; readonly value: T } | { readonly state: 'missing' | 'damaged' };

/** A line with the kind, the format version and the CRC-32C of the rest, then `value` as JSON. */
export function encodeVersioned(kind: FileKind, value: unknown, version = 1): Buffer {
  const body = Buffer.from(`${JSON.stringify(value)}\n`);
  const checksum = crc32c(body).toString(16).padStart(8, '0');
  return Buffer.concat([Buffer.from(`highwater-${kind} ${version} ${checksum}\n`), body]);
}

/**
 * The kind, version and checksum vouch for the shape of the value.
 * Throws `NewerFormatError` before looking at the checksum, which a later format may have changed.
 */
export async function readVersioned<T>(disk: Disk, path: string, kind: FileKind): Promise<Loaded<T>> {
  const bytes = await disk.readFile(path);
  if (bytes === undefined) return { state: 'missing' };
  const header = HEADER.exec(bytes.toString('latin1', 0, MAX_HEADER_BYTES));
  if (header?.[1] !== kind) return { state: 'damaged' };
  const version = Number(header[2]);
  if (version > LATEST_VERSIONS[kind]) throw new NewerFormatError(path, version, LATEST_VERSIONS[kind]);
  const body = bytes.subarray(header[0].length);
  if (version < 1 || parseInt(header[3] ?? '', 16) !== crc32c(body)) return { state: 'damaged' };
  return { state: 'intact', value: JSON.parse(body.toString()) as T };
}
