/** What Highwater and Apache Kafka have in common here, so that one suite or benchmark can run against both. */

export type Settings = Record<string, string | number | boolean>;

export interface Server {
  readonly bootstrap: string;
  /** Where the brokers keep their logs. */
  readonly dataDirs: readonly string[];
  /** Starts whatever is not running, and waits until it serves. */
  start(): Promise<void>;
  /** Every process that the server consists of. */
  pids(): number[];
  /** The end of each process's output, for a failure's report. */
  output(): string;
  /** Kills every process and deletes the data. */
  destroy(): Promise<void>;
}

export interface Broker {
  readonly id: number;
  readonly address: string;
  readonly dataDir: string;
  readonly pid: number | undefined;
  stop(): Promise<unknown>;
  /** Sends SIGKILL before it returns, and resolves once the process has ended. */
  kill(): Promise<void>;
  pause(): void;
  resume(): void;
}

/** A server whose brokers are processes of their own. */
export interface Cluster extends Server {
  readonly brokers: readonly Broker[];
}
