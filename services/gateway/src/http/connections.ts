import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Clock } from '@highwater/runtime/core';
import { MAX_PIPELINED_REQUESTS } from '../limits.ts';
import type { Traffic } from './traffic.ts';

/** This share of the connections is closed at a time, so that not every new one needs a search for the idlest. */
const EVICTED_SHARE = 1 / 16;

interface Connection {
  /** The accepted socket. Under TLS, requests come on another that wraps it. */
  readonly socket: Socket;
  lastUsedMs: number;
  pipelinedCount: number;
}

const CONNECTION = Symbol('connection');
type Tracked = Socket & { [CONNECTION]?: Connection | undefined };

/**
 * Bounds a server's connections. At the bound, those that have been idle or stalled longest make way for a new
 * one, so that nobody can lock others out by connecting and doing nothing.
 */
export function boundConnections(server: Server, traffic: Traffic, clock: Clock): void {
  const { maxConnections } = traffic.bounds;
  /** By the addresses of both ends, which is all that a TLS socket shows of the one that it wraps. */
  const open = new Map<string, Connection>();
  let pipelinedCount = 0;

  server.on('connection', accept);
  server.on('secureConnection', (socket: Tracked) => (socket[CONNECTION] = open.get(keyOf(socket))));
  server.prependListener('request', begin);

  function accept(socket: Tracked): void {
    if (open.size >= maxConnections) closeIdlest(Math.ceil(maxConnections * EVICTED_SHARE));
    if (open.size >= maxConnections || socket.remotePort === undefined) {
      socket.destroy();
      return;
    }
    const key = keyOf(socket);
    const connection = { socket, lastUsedMs: clock.monotonicMs(), pipelinedCount: 0 };
    open.set(key, (socket[CONNECTION] = connection));
    socket.once('close', () => {
      if (open.get(key) === connection) open.delete(key);
      pipelinedCount -= connection.pipelinedCount;
      connection.pipelinedCount = 0;
    });
  }

  function closeIdlest(count: number): void {
    const busy = new Set(traffic.busySockets().map((socket: Tracked) => socket[CONNECTION]));
    const idle = [...open].filter(([, connection]) => !busy.has(connection));
    idle.sort(([, a], [, b]) => a.lastUsedMs - b.lastUsedMs);
    for (const [key, { socket }] of idle.slice(0, count)) {
      open.delete(key);
      socket.destroy();
    }
  }

  /**
   * Bounds pipelined requests. While a connection's first request waits, Node reads ahead without end and starts
   * each request that it finds.
   */
  function begin(request: IncomingMessage, response: ServerResponse): void {
    const connection = (request.socket as Tracked)[CONNECTION];
    if (connection === undefined) return;
    connection.lastUsedMs = clock.monotonicMs();
    if (response.socket !== null || request.socket.destroyed) return;
    if (connection.pipelinedCount >= MAX_PIPELINED_REQUESTS || pipelinedCount >= maxConnections / 2) {
      request.socket.destroy();
      return;
    }
    connection.pipelinedCount++;
    pipelinedCount++;
    response.once('socket', () => {
      if (connection.pipelinedCount === 0) return;
      connection.pipelinedCount--;
      pipelinedCount--;
    });
  }
}

function keyOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return [localAddress, remoteAddress, remotePort].join(' ');
}
