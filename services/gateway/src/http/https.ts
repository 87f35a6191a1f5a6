import { constants } from 'node:crypto';
import type { Socket } from 'node:net';
import type { SecureContextOptions, Server, TlsOptions } from 'node:tls';
import type { TlsFiles, TlsParts } from '@highwater/runtime';
import type { FastifyInstance } from 'fastify';

const HANDSHAKE_TIMEOUT_MS = 10_000;

export function httpsOptions(tls: TlsFiles): TlsOptions {
  return { ...contextOf(tls.current), handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
}

/** Gives new connections the latest certificate, and keeps unfinished handshakes from holding up a shutdown. */
export function tendHttps(app: FastifyInstance, tls: TlsFiles): void {
  const server = app.server as unknown as Server;
  const unsubscribe = tls.subscribe((pems) => server.setSecureContext(contextOf(pems)));
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) =>
    sockets.add(socket.once('close', () => sockets.delete(socket))),
  );
  app.addHook('preClose', (done) => {
    unsubscribe();
    server.on('connection', (socket: Socket) => socket.destroy());
    for (const socket of sockets) socket.destroy();
    done();
  });
}

/** Renegotiation would let one connection make the gateway sign without end. */
function contextOf({ cert, key }: TlsParts): SecureContextOptions {
  return { cert, key, minVersion: 'TLSv1.2', secureOptions: constants.SSL_OP_NO_RENEGOTIATION };
}
