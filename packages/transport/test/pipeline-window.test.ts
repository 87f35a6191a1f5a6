import { expect, test } from 'vitest';
import { PipelineWindow } from '../src/server/pipeline-window.ts';

const MIB = 1024 * 1024;

/** How many requests of 1 MiB overlap in each round trip, for a producer that always has more. */
function overlaps(roundTripsMs: number[]) {
  const window = new PipelineWindow();
  let nowMs = 0;
  return roundTripsMs.map((roundTripMs) => {
    let count = 0;
    for (; window.hasRoom(nowMs); count++) window.add(MIB);
    nowMs += roundTripMs;
    window.markAnswered(count * MIB, nowMs);
    return count;
  });
}

test('quick replies open the window to its bound within a few round trips', () => {
  expect(overlaps(Array(8).fill(10))).toEqual([1, 1, 2, 4, 8, 16, 16, 16]);
});

test('it closes to one request after a silence', () => {
  const window = new PipelineWindow();
  window.add(100 * MIB);
  window.markAnswered(100 * MIB, 0);
  window.add(MIB);
  expect([window.hasRoom(1_000), window.hasRoom(5_000)]).toEqual([true, false]);
});
