/** The bytes are not a readable batch. */
export class CorruptBatchError extends Error {
  override readonly name: string = 'CorruptBatchError';
  readonly code: 'CORRUPT_BATCH' | 'BATCH_TOO_LARGE' = 'CORRUPT_BATCH';
}

/** The codec cannot decode the records. */
export class DecompressionError extends CorruptBatchError {
  override readonly name = 'DecompressionError';

  constructor(codec: string, cause: unknown) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    super(`The batch is not valid ${codec}: ${reason}`, { cause });
  }
}

/** The batch may be sound, but cannot be read within the caller's cap. */
export class DecompressedTooLargeError extends CorruptBatchError {
  override readonly name = 'DecompressedTooLargeError';
  override readonly code = 'BATCH_TOO_LARGE';

  constructor(maxDecompressedBytes: number) {
    super(`The batch decompresses to more than the limit of ${maxDecompressedBytes} bytes`);
  }
}
