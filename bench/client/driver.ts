import type { BenchRecord } from './records.ts';

export interface Target {
  readonly bootstrap: string;
  readonly topic: string;
}

/** One connected producer, of any library. */
export interface Driver {
  /** Resolves once the records may be changed and the next call may start. Rejects if one is known to have failed. */
  send(records: BenchRecord[]): Promise<void>;
  /** For a `send` that resolves early: resolves once all are acknowledged, and rejects if any failed. */
  flush?(): Promise<void>;
  /** Produce requests so far, where they are counted. */
  requestCount?(): number;
  close(): Promise<void>;
}

/** One way to use one library. */
export interface Contender {
  readonly label: string;
  readonly recordsPerCall: number;
  readonly callsAtOnce: number;
  /** Whether calls that overlap are stored in the order they were made. */
  readonly keepsOrder: boolean;
  connect(target: Target): Promise<Driver>;
}
