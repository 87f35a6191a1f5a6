/** Whether only this machine can reach a listener on `host`. Any name but `localhost` counts as reachable. */
export function isLoopback(host: string): boolean {
  return /^(localhost|(::ffff:)?127(\.\d+){3}|[0:]*:0*1)$/i.test(host);
}
