import { ErrorCode } from '@highwater/protocol';

/** Each API of transactions learned PRODUCER_FENCED at some version (KIP-588). Earlier ones have another code for it. */
export function withFencedSince(minVersion: number, version: number, errorCode: number): number {
  return errorCode === ErrorCode.PRODUCER_FENCED && version < minVersion
    ? ErrorCode.INVALID_PRODUCER_EPOCH
    : errorCode;
}
