import { createInterface } from 'node:readline';
import { sendSignal, type Spawned, spawnGroup } from '../support/child.ts';
import type { Commands, Commit, Delivered, Handover, Output } from './protocol.ts';

const keptLogChars = 6000;

/** A command that the client refused or gave up on, in the client's own words. */
export class ClientError extends Error {}

/** A real client in a process of its own. protocol.ts describes what it understands. */
export class Adapter {
  /** Everything that its consumers have handed over, in order. */
  readonly records: Delivered[] = [];
  /** The commits that the coordinator acknowledged, in order. */
  readonly commits: Commit[] = [];
  readonly handovers: Handover[] = [];
  readonly #owned = new Set<number>();
  readonly #waiting: { resolve: (result: unknown) => void; reject: (error: Error) => void }[] = [];
  readonly #spawned: Spawned;
  readonly #ended: Promise<void>;
  #hasEnded = false;
  #log = '';

  constructor([command = '', ...args]: readonly string[]) {
    this.#spawned = spawnGroup(command, args);
    const { stdout, stderr } = this.#spawned.process;
    stderr.setEncoding('utf8').on('data', (text: string) => this.#note(text));
    createInterface({ input: stdout }).on('line', (line) => {
      // A killed adapter may leave half a line.
      if (line.startsWith('{') && line.endsWith('}')) this.#receive(JSON.parse(line) as Output);
      else this.#note(`${line}\n`);
    });
    this.#ended = this.#spawned.closed
      .catch((error: unknown) => this.#note(String(error)))
      .then(() => {
        this.#hasEnded = true;
        for (const { reject } of this.#waiting.splice(0)) reject(this.#endedError());
      });
  }

  /** The partitions that it owns now, in order. */
  get assignment(): number[] {
    return [...this.#owned].sort((a, b) => a - b);
  }

  /** Each partition that was ever taken from it, in order. */
  get revocations(): number[] {
    return this.handovers.flatMap(({ event, partitions }) => (event === 'revoked' ? partitions : []));
  }

  /** The end of what the client has logged. */
  get log(): string {
    return this.#log;
  }

  call<Name extends keyof Commands>(command: Name, options: Commands[Name]): Promise<unknown> {
    if (this.#hasEnded) return Promise.reject(this.#endedError());
    return new Promise((resolve, reject) => {
      this.#waiting.push({ resolve, reject });
      this.#spawned.process.stdin.write(`${JSON.stringify({ command, ...options })}\n`);
    });
  }

  /** Sends SIGKILL. */
  async kill(): Promise<void> {
    const { pid } = this.#spawned.process;
    if (pid !== undefined && !this.#hasEnded) sendSignal(-pid, 'SIGKILL');
    await this.#ended;
    this.#owned.clear();
  }

  #receive(output: Output): void {
    switch (output.event) {
      case 'done':
        return this.#waiting.shift()?.resolve(output.result);
      case 'failed':
        return this.#waiting.shift()?.reject(new ClientError(output.error));
      case 'record': {
        const { partition, offset, key, value, headers, timestamp } = output;
        this.records.push({ partition, offset, key, value, headers, timestamp });
        return;
      }
      case 'committed':
        this.commits.push({ partition: output.partition, from: output.from, offset: output.offset });
        return;
      case 'assigned':
        this.handovers.push(output);
        for (const partition of output.partitions) this.#owned.add(partition);
        return;
      case 'revoked':
        this.handovers.push(output);
        for (const partition of output.partitions) this.#owned.delete(partition);
    }
  }

  #note(text: string): void {
    this.#log = (this.#log + text).slice(-keptLogChars);
  }

  #endedError(): Error {
    return new Error(`The adapter ended:\n${this.#log}`);
  }
}
