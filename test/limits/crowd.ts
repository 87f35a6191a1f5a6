import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { onTestFinished } from 'vitest';

/** Few enough at a time for a listener's backlog. */
const CONNECTS_AT_ONCE = 250;

/** A port on loopback. With `ca` it speaks TLS. */
export interface Door {
  readonly port: number;
  readonly ca?: string | undefined;
}

async function dial({ port, ca }: Door): Promise<Socket> {
  const address = { host: '127.0.0.1', port };
  const socket = ca === undefined ? connect(address) : connectTls({ ...address, ca });
  socket.on('error', () => socket.destroy());
  onTestFinished(() => void socket.destroy());
  const isOpen = once(socket, ca === undefined ? 'connect' : 'secureConnect');
  // The server may turn it away, which the tests see as a closed socket.
  await isOpen.catch(() => undefined);
  return socket;
}

/** Connections that each send the same bytes and then nothing. They last as long as the test. */
export class Crowd {
  readonly sockets: Socket[] = [];
  /** The start of what each has been sent. */
  readonly answers: string[] = [];

  static async gather(
    door: Door,
    count: number,
    pieces: readonly (Buffer | string)[] = [],
    { reads = true } = {},
  ): Promise<Crowd> {
    const crowd = new Crowd();
    const join = async (): Promise<void> => {
      const socket = await dial(door);
      crowd.sockets.push(socket);
      if (reads)
        socket
          .once('data', (chunk: Buffer) => crowd.answers.push(chunk.toString('latin1', 0, 1000)))
          .resume();
      for (const piece of pieces) socket.write(piece);
    };
    for (let left = count; left > 0; left -= CONNECTS_AT_ONCE)
      await Promise.all(Array.from({ length: Math.min(left, CONNECTS_AT_ONCE) }, join));
    return crowd;
  }

  get closedCount(): number {
    return this.sockets.filter(({ destroyed }) => destroyed).length;
  }

  /** Those that have been answered with this HTTP status. */
  countOf(status: number): number {
    return this.answers.filter((answer) => answer.startsWith(`HTTP/1.1 ${status} `)).length;
  }

  /** Those that have handed the operating system all that they had to send, or are closed. */
  get doneCount(): number {
    return this.sockets.filter(({ destroyed, writableLength }) => destroyed || writableLength === 0).length;
  }

  leave(): void {
    for (const socket of this.sockets) socket.destroy();
  }
}
