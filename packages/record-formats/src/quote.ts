const MAX_QUOTED_CHARS = 80;

/** Renders a user's text for an error message: escaped, and cut short so that no message echoes a large input. */
export function quote(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_CHARS ? `${text.slice(0, MAX_QUOTED_CHARS)}…` : text);
}
