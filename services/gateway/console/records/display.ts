/** Turns a record's contents into text that a person can read. */

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Deeper levels are not indented further, so the result stays within a multiple of the input. */
const MAX_INDENT_LEVELS = 12;
const CONTROL_PICTURES = 0x2400;
const BYTES_PER_LINE = 16;

/** Indents a JSON object or array, and leaves every token as it is written. Undefined for any other text. */
export function indentJson(text: string): string | undefined {
  if (!/^\s*[{[]/.test(text) || jsonError(text) !== undefined) return undefined;
  let depth = 0;
  const newLine = (change: number): string =>
    `\n${'  '.repeat(Math.min((depth += change), MAX_INDENT_LEVELS))}`;
  const pieces = Array.from(text.matchAll(JSON_TOKEN), ([token]) => {
    if (token === '{' || token === '[') return token + newLine(1);
    if (token === '}' || token === ']') return newLine(-1) + token;
    if (token === ',') return token + newLine(0);
    return token === ':' ? ': ' : token;
  });
  return pieces.join('');
}

export function jsonError(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return (error as SyntaxError).message;
  }
}

/** Shows the characters that would be invisible, or would reorder those around them. Tabs and line feeds stay. */
export function revealControls(text: string): string {
  return text.replace(/(?![\t\n])[\p{Cc}\p{Bidi_Control}\ufeff]/gu, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20
      ? String.fromCharCode(CONTROL_PICTURES + code)
      : `\\u${code.toString(16).padStart(4, '0')}`;
  });
}

export function hexOf(base64: string): string {
  return Array.from(atob(base64), (byte, index) => {
    const gap = index % BYTES_PER_LINE === 0 ? '\n' : ' ';
    return (index === 0 ? '' : gap) + byte.charCodeAt(0).toString(16).padStart(2, '0');
  }).join('');
}
