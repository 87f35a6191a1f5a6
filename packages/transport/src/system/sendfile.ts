import { createRequire } from 'node:module';
import { constants } from 'node:os';
import type Koffi from 'koffi';

const IPPROTO_TCP = 6;
const TCP_CORK = 3;
const ON = Int32Array.of(1);
const OFF = Int32Array.of(0);

/** The Linux system calls that move file bytes to a socket without copying them. */
export interface Sendfile {
  /** Returns how many bytes the socket took: 0 if it is full. Throws on any other failure. */
  send(socketFd: number, fileFd: number, filePosition: number, sizeBytes: number): number;
  /** While corked, the kernel joins small writes and file bytes into full packets. */
  setCork(socketFd: number, corked: boolean): void;
}

/** Binds sendfile(2), or returns undefined on a platform that lacks Linux's. */
export function loadSendfile(): Sendfile | undefined {
  if (process.platform !== 'linux' || !['x64', 'arm64'].includes(process.arch)) return undefined;
  let koffi: typeof Koffi;
  try {
    koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
  } catch {
    // There is no prebuilt binary for this system.
    return undefined;
  }
  return bind(koffi);
}

function bind(koffi: typeof Koffi): Sendfile | undefined {
  const libc = koffi.load(null);
  const sendfile = libc.func('long sendfile(int, int, void *, size_t)') as (
    socketFd: number,
    fileFd: number,
    position: Uint32Array,
    sizeBytes: number,
  ) => number;
  const setsockopt = libc.func('int setsockopt(int, int, int, void *, unsigned int)') as (
    fd: number,
    level: number,
    name: number,
    value: Int32Array,
    valueBytes: number,
  ) => number;
  /** A little-endian off_t, written as two halves so that no BigInt is made. */
  const position = new Uint32Array(new ArrayBuffer(8));

  // A sandbox that filters the call answers ENOSYS or EPERM here.
  if (sendfile(-1, -1, position, 1) !== -1 || koffi.errno() !== constants.errno.EBADF) return undefined;

  return {
    send(socketFd, fileFd, filePosition, sizeBytes) {
      position[0] = filePosition >>> 0;
      position[1] = Math.floor(filePosition / 2 ** 32);
      const sentBytes = sendfile(socketFd, fileFd, position, sizeBytes);
      if (sentBytes > 0) return sentBytes;
      if (sentBytes === 0) throw new Error(`sendfile found the file ending before byte ${filePosition}`);
      const errno = koffi.errno();
      if (errno === constants.errno.EAGAIN || errno === constants.errno.EINTR) return 0;
      const code = Object.entries(constants.errno).find(([, value]) => value === errno)?.[0];
      throw Object.assign(new Error(`sendfile failed with ${code ?? errno}`), { code });
    },
    setCork(socketFd, corked) {
      setsockopt(socketFd, IPPROTO_TCP, TCP_CORK, corked ? ON : OFF, ON.byteLength);
    },
  };
}
