/**
 * The JSON check in WebAssembly, which passes a string sixteen bytes at a time and tests no bounds: the text
 * ends in a zero byte, which no rule accepts.
 */
import {
  add,
  and,
  atLeast,
  below,
  block,
  type Code,
  eq,
  jump,
  lanes,
  load8,
  load32,
  local,
  loop,
  ne,
  type Operand,
  or,
  returns,
  sequence,
  shiftRight,
  sub,
  trailingZeros,
  when,
  xor,
} from './wasm.ts';

export const NOT_ONE_LINE_JSON = -1;
/** The most that is read from the zero byte on. */
export const OVERREAD_BYTES = 16;

const TO_LOWER_CASE = 0x20;
/** The open containers are the bits of one integer. */
const DEEPEST = 1 << 29;

const at = local(0);
const byte = local(1);
/** Below the leading 1, a bit for each open container, the innermost last: 1 for an object. */
const open = local(2);
const stops = local(3);
const text = local(4);
const quotes = local(5);
const backslashes = local(6);
const lastControls = local(7);
export const LOCALS = { integerLocals: 3, vectorLocals: 4 };

const code = (character: string): number => character.charCodeAt(0);
const is = (character: string): Code => eq(byte, code(character));
const isNot = (character: string): Code => ne(byte, code(character));
const isDigit = below(sub(byte, code('0')), 10);
const declineIf = (condition: Code): Code => jump('declined', condition);
/** `byte` is always the one at `at`. */
const advance = (count: Operand = 1): Code => sequence(at.set(add(at, count)), byte.set(load8(at)));
const skipWhile = (condition: Code): Code => loop('while', when(condition, advance(), jump('while')));
const skipSpaces = skipWhile(is(' '));

const skipHexDigit = sequence(
  advance(),
  declineIf(and(atLeast(sub(byte, code('0')), 10), atLeast(sub(or(byte, TO_LOWER_CASE), code('a')), 6))),
);

/** From a backslash to the last byte of its escape. */
const passEscape = block(
  'escape',
  advance(),
  ...Array.from('"\\n/bfrt', (letter) => jump('escape', is(letter))),
  declineIf(isNot('u')),
  ...Array.from({ length: 4 }, () => skipHexDigit),
);

const skipString = sequence(
  at.set(add(at, 1)),
  loop(
    'string',
    text.set(lanes.load(at)),
    stops.set(
      lanes.bitmask(
        lanes.or(
          lanes.or(lanes.eq(text, quotes), lanes.eq(text, backslashes)),
          lanes.atMost(text, lastControls),
        ),
      ),
    ),
    when(eq(stops, 0), at.set(add(at, 16)), jump('string')),
    advance(trailingZeros(stops)),
    when(isNot('"'), declineIf(isNot('\\')), passEscape, at.set(add(at, 1)), jump('string')),
  ),
  advance(),
);

const skipName = sequence(
  when(isNot('"'), skipSpaces, declineIf(isNot('"'))),
  skipString,
  declineIf(isNot(':')),
  advance(),
);

const skipDigits = sequence(declineIf(eq(isDigit, 0)), loop('digits', advance(), jump('digits', isDigit)));

const skipNumber = sequence(
  when(is('-'), advance()),
  block('whole part', when(is('0'), advance(), jump('whole part')), skipDigits),
  when(is('.'), advance(), skipDigits),
  when(eq(or(byte, TO_LOWER_CASE), code('e')), advance(), when(or(is('+'), is('-')), advance()), skipDigits),
);

const startsWith = (fourLetters: string): Code => eq(load32(at), Buffer.from(fourLetters).readInt32LE());

/** Passes a scalar or an empty container. For any other container, it goes on with the first value inside. */
const beginValue = block(
  'passed',
  when(is('"'), skipString, jump('passed')),
  when(is(' '), advance(), jump('value')),
  when(below(byte, code(':')), skipNumber, jump('passed')),
  when(
    is('{'),
    advance(),
    when(is('}'), advance(), jump('passed')),
    declineIf(atLeast(open, DEEPEST)),
    open.set(add(add(open, open), 1)),
    skipName,
    jump('value'),
  ),
  when(
    is('['),
    advance(),
    when(is(']'), advance(), jump('passed')),
    declineIf(atLeast(open, DEEPEST)),
    open.set(add(open, open)),
    jump('value'),
  ),
  when(or(startsWith('true'), startsWith('null')), advance(4), jump('passed')),
  declineIf(eq(startsWith('fals'), 0)),
  advance(4),
  declineIf(isNot('e')),
  advance(),
);

const isInObject = and(open, 1);

/** Closing brackets may follow a value, and then a comma must. */
const endValue = loop(
  'closing',
  when(eq(open, 1), returns(at)),
  when(is(','), advance(), when(isInObject, skipName), jump('value')),
  when(is(' '), advance(), jump('closing')),
  when(isInObject, byte.set(xor(byte, code('}') ^ code(']')))),
  declineIf(isNot(']')),
  open.set(shiftRight(open, 1)),
  advance(),
  jump('closing'),
);

/** From the position of a value to the one after it, if it is valid, on one line and not deeply nested. */
export const skipOneLineValue: Code = sequence(
  quotes.set(lanes.splat(code('"'))),
  backslashes.set(lanes.splat(code('\\'))),
  lastControls.set(lanes.splat(code(' ') - 1)),
  open.set(1),
  advance(0),
  block('declined', loop('value', beginValue, endValue)),
  NOT_ONE_LINE_JSON,
);
