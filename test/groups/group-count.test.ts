import { expect, test, vi } from 'vitest';
import { allowingNewGroup, MAX_GROUPS } from '../../services/broker/src/groups/state.ts';
import { groupStateMachine as machine } from '../../services/broker/src/groups/state-machine.ts';

test('a partition admits groups up to its bound without walking them for each', () => {
  const env = { monotonicMs: 0, config: {}, setTimer: () => {}, memory: { admit: () => true } };
  const durable = machine.emptyState();
  const state = { durable, soft: machine.start(durable, env) };
  const walks = vi.spyOn(durable.offsets, 'keys');
  let count = 0;
  for (; allowingNewGroup(state, `g${count}`, env)?.memory.admit(1, false); count++, env.monotonicMs++)
    for (const map of [durable.groups, durable.offsets, state.soft.active]) map.set(`g${count}`, null);
  expect([count, walks.mock.calls.length]).toEqual([MAX_GROUPS, 2]);

  for (const map of [durable.groups, durable.offsets, state.soft.active]) map.delete('g0');
  env.monotonicMs += 1_000;
  expect(allowingNewGroup(state, 'another', env)).toBeDefined();
});
