import type { MemoryAccount } from '../memory/request-memory.ts';
import type { FrameLoan } from '../net/network.ts';

/** Parts of a lent frame that are needed after it would have been overwritten. They count until `release`. */
export class KeptBytes {
  readonly #account: MemoryAccount;
  readonly loan: FrameLoan | undefined;
  #copiedBytes = 0;

  /** A frame that has a `loan` is kept whole, and nothing is copied. */
  constructor(account: MemoryAccount, loan: FrameLoan | undefined) {
    this.#account = account;
    this.loan = loan;
    loan?.retain();
  }

  /** For bytes that are released when their connection closes. */
  keep(bytes: Buffer): Buffer {
    if (this.loan !== undefined) return bytes;
    this.#copiedBytes += bytes.length;
    this.#account.hold(bytes.length);
    return Buffer.from(bytes);
  }

  /** For bytes that may outlive their connection. Undefined if there is no memory for them. */
  tryKeep(bytes: Buffer): Buffer | undefined {
    return this.loan !== undefined || this.#account.mayTake(bytes.length) ? this.keep(bytes) : undefined;
  }

  /** Call it once. */
  release(): void {
    this.loan?.release();
    this.#account.free(this.#copiedBytes);
  }
}
