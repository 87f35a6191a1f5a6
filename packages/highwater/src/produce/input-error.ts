/** Why the input cannot be read past the current line. The message follows "Line 7", and says what to do. */
export class InputError extends Error {
  override readonly name = 'InputError';
}
