/**
 * The few WebAssembly instructions that `one-line-program.ts` needs, as functions that return their encoding.
 * Assembling at start-up keeps a compiler out of the build and a binary out of the repository.
 */

/** Encodes itself, given the labels of the blocks around it, the innermost first. */
export type Code = (labels: readonly string[]) => number[];
/** A number stands for that 32-bit constant. */
export type Operand = Code | number;

export interface Local extends Code {
  set(value: Operand): Code;
}

const I32 = 0x7f;
const V128 = 0x7b;
const NO_RESULT = 0x40;
const END = 0x0b;
const SIMD = 0xfd;
/** A memory access's alignment and offset. */
const ANYWHERE = [0, 0];

/** Signed LEB128. For a number that is not negative, it is valid as unsigned LEB128 too. */
function leb128(value: number): number[] {
  const [low, rest] = [value & 0x7f, value >> 7];
  return rest === (low & 0x40 ? -1 : 0) ? [low] : [low | 0x80, ...leb128(rest)];
}

function encode(operands: readonly Operand[], labels: readonly string[]): number[] {
  return operands.flatMap((operand) =>
    typeof operand === 'number' ? [0x41, ...leb128(operand)] : operand(labels),
  );
}

function instruction(...opcode: number[]): (...operands: Operand[]) => Code {
  return (...operands) =>
    (labels) => [...encode(operands, labels), ...opcode];
}

export const sequence = instruction();
export const returns = instruction(0x0f);
export const load32 = instruction(0x28, ...ANYWHERE);
export const load8 = instruction(0x2d, ...ANYWHERE);
export const eq = instruction(0x46);
export const ne = instruction(0x47);
/** Unsigned, like `atLeast` and `shiftRight`. */
export const below = instruction(0x49);
export const atLeast = instruction(0x4f);
export const trailingZeros = instruction(0x68);
export const add = instruction(0x6a);
export const sub = instruction(0x6b);
export const and = instruction(0x71);
export const or = instruction(0x72);
export const xor = instruction(0x73);
export const shiftRight = instruction(0x76);

/** On sixteen bytes at once. */
export const lanes = {
  load: instruction(SIMD, 0x00, ...ANYWHERE),
  splat: instruction(SIMD, 0x0f),
  eq: instruction(SIMD, 0x23),
  atMost: instruction(SIMD, 0x2a),
  or: instruction(SIMD, 0x50),
  /** The top bit of each byte, the first byte's lowest. */
  bitmask: instruction(SIMD, 0x64),
};

export function local(index: number): Local {
  return Object.assign(instruction(0x20, index)(), { set: instruction(0x21, index) });
}

function labelled(opcode: number, label: string, body: readonly Code[]): Code {
  return (labels) => [opcode, NO_RESULT, ...encode(body, [label, ...labels]), END];
}

/** A jump to its label leaves it. */
export function block(label: string, ...body: Code[]): Code {
  return labelled(0x02, label, body);
}

/** A jump to its label repeats it, and reaching its end leaves it. */
export function loop(label: string, ...body: Code[]): Code {
  return labelled(0x03, label, body);
}

export function when(condition: Code, ...body: Code[]): Code {
  return sequence(condition, labelled(0x04, '', body));
}

export function jump(label: string, condition?: Code): Code {
  return (labels) => {
    const depth = labels.indexOf(label);
    if (depth < 0) throw new Error(`A jump to "${label}" is outside that block`);
    return condition === undefined ? [0x0c, depth] : [...condition(labels), 0x0d, depth];
  };
}

export interface Program {
  /** After local 0, which is the parameter. Integers are numbered first. */
  readonly integerLocals: number;
  readonly vectorLocals: number;
  /** Of 64 KiB each. */
  readonly memoryPages: number;
  readonly body: Code;
}

/** A module that exports `run`, from one integer to another, and its `memory`. */
export function assemble({ integerLocals, vectorLocals, memoryPages, body }: Program): Uint8Array {
  const sized = (bytes: number[]): number[] => [...leb128(bytes.length), ...bytes];
  const section = (id: number, ...entries: number[][]): number[] => [
    id,
    ...sized([entries.length, ...entries.flat()]),
  ];
  const name = (text: string): number[] => sized([...Buffer.from(text)]);
  return Uint8Array.from([
    ...Buffer.from('\0asm\x01\0\0\0'),
    ...section(/* types */ 1, [0x60, 1, I32, 1, I32]),
    ...section(/* functions */ 3, [0]),
    ...section(/* memories */ 5, [0, ...leb128(memoryPages)]),
    ...section(/* exports */ 7, [...name('run'), 0, 0], [...name('memory'), 2, 0]),
    ...section(/* code */ 10, sized([2, integerLocals, I32, vectorLocals, V128, ...body([]), END])),
  ]);
}
