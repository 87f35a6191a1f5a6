/**
 * One spelling for each IP address, or undefined if `text` is not one. Java writes IPv6 in full where Node shortens
 * it, and a listener on `::` reports IPv4 clients as `::ffff:a.b.c.d`.
 */
export function canonicalAddress(text: string): string | undefined {
  const address = text.replace(/%.*$/, '').replace(/^::ffff:(?=\d+\.)/i, '');
  const isIpv4 = /^\d+\.\d+\.\d+\.\d+$/.test(address);
  const url = isIpv4 ? `http://${address}` : `http://[${address}]`;
  if (!/^[\da-f:.]+$/i.test(address) || !URL.canParse(url)) return undefined;
  const { hostname } = new URL(url);
  // URLs take 010 for octal, and nobody who writes an ACL means that.
  return isIpv4 && hostname !== address ? undefined : hostname;
}
