/**
 * Decodes base64 in the standard or the URL alphabet, padded or not, and wrapped in lines or not.
 * Returns undefined for anything else, where `Buffer.from` would skip what it does not understand.
 */
export function decodeBase64(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, 'base64');
  const canonical = bytes.toString('base64');
  if (canonical === text) return bytes;
  const standard = text.replace(/\r?\n/g, '').replaceAll('-', '+').replaceAll('_', '/');
  return standard === canonical || standard === canonical.replace(/={1,2}$/, '') ? bytes : undefined;
}
