import * as protocol from '@highwater/protocol';
import { expect, test } from 'vitest';
import { connectTo, errorsOf, ownHighwater, versionsOf } from './support.ts';

test('FindCoordinator finds groups and transactional ids, and refuses anything else with an error that clients do not retry', async () => {
  const wire = await connectTo(await ownHighwater());
  for (const version of versionsOf(protocol.FindCoordinator)) {
    const answers = [];
    for (const keyType of version === 0 ? [0] : [0, 1, 9]) {
      const response = await wire.request(protocol.FindCoordinator, version, {
        key: 'k',
        keyType,
        coordinatorKeys: ['k'],
      });
      answers.push(version >= 4 ? response.coordinators[0] : response);
    }
    const expected = ['NONE', 'NONE', 'INVALID_REQUEST'];
    expect(errorsOf(answers)).toEqual(expected.slice(0, answers.length));
  }
});
