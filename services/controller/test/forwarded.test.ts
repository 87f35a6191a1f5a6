import { ClusterState, frameOf, makeEntry, EMPTY_POSITION } from '@highwater/metadata';
import { AlterUserScramCredentials, encodeRequest, ErrorCode } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { decideForwarded } from '../src/admin/forwarded.ts';

test('a request from a broker of another cluster changes nothing', () => {
  const cluster = new ClusterState();
  cluster.apply(makeEntry(EMPTY_POSITION, 1, { clusterId: 'blank' }).change);
  const user = {
    name: 'ann',
    mechanism: 1,
    iterations: 4096,
    salt: Buffer.of(1),
    saltedPassword: Buffer.alloc(32),
  };
  const frame = frameOf(
    encodeRequest(
      AlterUserScramCredentials,
      0,
      { correlationId: 0, clientId: null },
      { deletions: [], upsertions: [user] },
    ),
  );
  const decide = (clusterId: string) => decideForwarded({ cluster } as never, { clusterId, frame });
  expect(decide('other')).toEqual({
    reply: expect.objectContaining({ errorCode: ErrorCode.NOT_CONTROLLER }),
  });
  expect(decide('blank').change.users).toHaveLength(1);
});
