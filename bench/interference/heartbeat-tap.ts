import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { BrokerHeartbeat } from '@highwater/metadata';
import type { Address } from '@highwater/transport';

const PREFIX_BYTES = 4;

/** Stands between one broker and its controller, passes every byte on, and notes when each heartbeat comes by. */
export class HeartbeatTap {
  readonly #server: Server;
  readonly #arrivalsMs: number[] = [];

  static async open(controller: Address): Promise<HeartbeatTap> {
    const tap = new HeartbeatTap(controller);
    await once(tap.#server.listen(0, '127.0.0.1'), 'listening');
    return tap;
  }

  private constructor({ host, port }: Address) {
    this.#server = createServer({ noDelay: true }, (broker) => {
      const upstream = connect({ host, port, noDelay: true });
      for (const [from, to] of [
        [broker, upstream],
        [upstream, broker],
      ] as const) {
        from.pipe(to);
        from.on('error', () => to.destroy()).on('close', () => to.destroy());
      }
      this.#watch(broker);
    });
  }

  get address(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** The longest silence that reaches past `fromMs`. One that has not ended yet counts up to now. */
  longestGapMs(fromMs: number): number {
    return longestGapMs(this.#arrivalsMs, fromMs, performance.now());
  }

  close(): void {
    this.#server.close();
  }

  #watch(broker: Socket): void {
    let pending = Buffer.alloc(0);
    broker.on('data', (chunk) => {
      pending = Buffer.concat([pending, chunk]);
      while (pending.length >= PREFIX_BYTES && pending.length >= PREFIX_BYTES + pending.readInt32BE(0)) {
        if (pending.readInt16BE(PREFIX_BYTES) === BrokerHeartbeat.key)
          this.#arrivalsMs.push(performance.now());
        pending = pending.subarray(PREFIX_BYTES + pending.readInt32BE(0));
      }
    });
  }
}

export function longestGapMs(arrivalsMs: readonly number[], fromMs: number, nowMs: number): number {
  let previousMs = arrivalsMs.findLast((atMs) => atMs <= fromMs) ?? fromMs;
  let longestMs = 0;
  for (const atMs of [...arrivalsMs.filter((atMs) => atMs > fromMs), nowMs]) {
    longestMs = Math.max(longestMs, atMs - previousMs);
    previousMs = atMs;
  }
  return longestMs;
}
