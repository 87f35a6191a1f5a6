let closedPort: InstanceType<typeof MessageChannel>['port1'] | undefined;

/**
 * Frees a buffer's memory now, where the garbage collector would take its time. A message to a closed port is
 * dropped, and with it what it transfers. Every view of the buffer is empty afterwards.
 */
export function discard(buffer: Buffer): void {
  if (closedPort === undefined) {
    closedPort = new MessageChannel().port1;
    closedPort.close();
  }
  closedPort.postMessage(undefined, [buffer.buffer as ArrayBuffer]);
}
