/**
 * The only file that touches a socket's private handle. Node offers `onread` for sockets that we connect
 * but not for ones that we accept, and never shows a socket's descriptor, which sendfile(2) needs.
 * `probeSocketHandle` tries both on a real connection, and callers fall back if it fails.
 */
import { once } from 'node:events';
import { writeSync, writevSync } from 'node:fs';
import net from 'node:net';

interface Handle {
  readonly fd?: number;
}

type WithHandle = net.Socket & { _handle?: Handle | null };

const PROBE_TIMEOUT_MS = 2_000;

/** Moves an accepted, still paused connection into a new socket that reads through `onread`. */
export function adoptWithOnread(accepted: WithHandle, onread: net.OnReadOpts): net.Socket {
  const options = { handle: accepted._handle, onread, pauseOnCreate: true };
  const adopted = new net.Socket(options as net.SocketConstructorOpts);
  accepted._handle = null;
  accepted.destroy();
  return adopted;
}

/** The socket's descriptor right now. It is gone, and its number may be reused, once the socket is destroyed. */
export function descriptorOf(socket: WithHandle): number | undefined {
  const fd = socket._handle?.fd;
  return fd !== undefined && fd >= 0 && !socket.destroyed ? fd : undefined;
}

/**
 * Writes past Node's streams, which cost a small write more than the kernel does. Returns the buffers, or the
 * rests of them, that the socket had no room for. Node's own queue must be empty.
 */
export function writeNow(socketFd: number, buffers: Buffer[]): Buffer[] {
  let takenBytes: number;
  try {
    const [first] = buffers;
    takenBytes = first && buffers.length === 1 ? writeSync(socketFd, first) : writevSync(socketFd, buffers);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return buffers;
    throw error;
  }
  const rests: Buffer[] = [];
  for (const buffer of buffers) {
    if (takenBytes < buffer.length) rests.push(buffer.subarray(Math.max(0, takenBytes)));
    takenBytes -= buffer.length;
  }
  return rests;
}

/** Whether this version of Node lets the functions above work. */
export async function probeSocketHandle(): Promise<boolean> {
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  const server = net.createServer({ pauseOnConnect: true });
  const sockets: net.Socket[] = [];
  const track = (socket: net.Socket): net.Socket => {
    sockets.push(socket);
    return socket.on('error', () => socket.destroy());
  };
  try {
    await once(server.listen(0, '127.0.0.1'), 'listening', { signal });
    track(net.connect((server.address() as net.AddressInfo).port, '127.0.0.1')).write('!');
    const [accepted] = (await once(server, 'connection', { signal })) as [net.Socket];
    const buffer = Buffer.alloc(1);
    const callback = (): boolean => adopted.emit('probed');
    const adopted = track(adoptWithOnread(track(accepted), { buffer, callback }));
    await once(adopted.resume(), 'probed', { signal });
    return buffer.toString() === '!' && descriptorOf(adopted) !== undefined;
  } catch {
    return false;
  } finally {
    server.close();
    for (const socket of sockets) socket.destroy();
  }
}
