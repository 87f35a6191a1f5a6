/** The bounds on links that read by 'data' events and copy what they send, with a follower that must keep up. */
import { describe, expect, test } from 'vitest';
import { eventually } from '../support/index.ts';
import { fillTarget, halfSentFrames, unreadFetches } from './abuses.ts';
import { MIB } from './capped.ts';
import { Crowd } from './crowd.ts';
import { httpHead } from './inputs.ts';
import { Rig } from './rig.ts';

describe.runIf(process.platform === 'linux')('under the cap, with two brokers and --io portable', () => {
  const rig = Rig.use({ brokers: 2, args: ['--io', 'portable'] });

  // With both replicas needed for an acknowledgement, each round of the normal client shows replication at work.
  test('200 half-sent frames of 100 MiB and of 1 MiB', () =>
    rig.withstand(
      async () =>
        void (await Promise.all([halfSentFrames(rig, 200, 100 * MIB), halfSentFrames(rig, 200, MIB)])),
    ));
});

describe.runIf(process.platform === 'linux')('under the cap, with TLS', () => {
  const rig = Rig.use({ usesTls: true });

  test('200 half-sent frames of 4 MiB', () =>
    rig.withstand(async () => void (await halfSentFrames(rig, 200, 4 * MIB))));

  test('readers that never read', () =>
    rig.withstand(async () => {
      await fillTarget(rig);
      await unreadFetches(rig, 60, { untilHeldBytes: 16 * MIB });
    }));

  test('2,500 HTTP connections that never start a handshake', () =>
    rig.withstand(async () => {
      const waiting = await Crowd.gather(rig.http, 1, [
        httpHead('GET', '/v1/topics/target/records?from=latest&waitMs=60000'),
      ]);
      const crowd = await Crowd.gather({ port: rig.http.port }, 2_500);
      await eventually(() => crowd.closedCount >= 2_500 - 2_048);
      expect(waiting.closedCount).toBe(0);
    }));
});
