import * as protocol from '@highwater/protocol';
import { expect, test } from 'vitest';
import { connectTo, errorsOf, ownHighwater, versionsOf } from './support.ts';

test('FindCoordinator refuses what is not served with an error that clients do not retry', async () => {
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
    const expected =
      version >= 4
        ? ['NONE', 'UNSUPPORTED_VERSION', 'INVALID_REQUEST']
        : ['NONE', 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED', 'INVALID_REQUEST'];
    expect(errorsOf(answers)).toEqual(expected.slice(0, answers.length));
  }
});
