export {
  type Api,
  defineApi,
  type RequestInit,
  type RequestOf,
  type ResponseInit,
  type ResponseOf,
} from './api.ts';
export type { FileRegion, FramePart } from './frame-part.ts';
export * from './frames.ts';
export { DecodeError } from './reader.ts';
export { defineStruct, type Struct, type StructInit, type StructOf } from './struct.ts';
export * as wire from './wire.ts';
