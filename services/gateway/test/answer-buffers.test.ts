import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { AnswerBuffers } from '../src/http/answer-buffers.ts';
import { MIB } from '../src/limits.ts';

test('a buffer is lent again only after its answer is sent, and only to one answer', () => {
  const buffers = new AnswerBuffers(4 * MIB);
  const [sent, broken] = [new EventEmitter(), new EventEmitter()];
  const lent = [buffers.lend(sent, MIB), buffers.lend(broken, MIB)];
  const next = (sizeBytes: number) => lent.indexOf(buffers.lend(new EventEmitter(), sizeBytes));
  broken.emit('close');
  expect(next(MIB)).toBe(-1);
  sent.emit('finish');
  expect([MIB + 1, MIB / 2, MIB - 100, MIB].map(next)).toEqual([-1, -1, 0, -1]);
});

test('idle buffers are bounded, and the oldest go first', () => {
  const buffers = new AnswerBuffers(2 * MIB);
  const response = new EventEmitter();
  const lent = [0, 1, 2].map(() => buffers.lend(response, MIB));
  response.emit('finish');
  expect(lent.map(() => lent.indexOf(buffers.lend(response, MIB)))).toEqual([2, 1, -1]);
});
