import { expect, test } from 'vitest';
import { describeWith } from '../../test/support/index.ts';
import { runFailoverTrial, startFailoverClient } from '../failover/trial.ts';

describeWith(['kafka', 'redis'], 'the failover benchmark', () => {
  test.runIf(process.platform === 'linux')(
    'takes every figure from Highwater',
    { timeout: 180_000 },
    async () => {
      const client = await startFailoverClient();
      try {
        const plan = { runs: 1, partitions: 9, idleMs: 200 };
        const samples = await runFailoverTrial(client, 'highwater', plan, () => undefined);
        const { rollingFailedSends, idleCpuPercent, ...positive } = samples;
        expect(rollingFailedSends).toEqual([0]);
        expect(idleCpuPercent).toHaveLength(3);
        for (const [name, [value]] of Object.entries(positive)) expect(value, name).toBeGreaterThan(0);
        // Only the 3 s session timeout can end a pause, so a much shorter time would mean that the clock stopped early.
        expect(samples.pauseMs[0]).toBeGreaterThan(1_500);
      } finally {
        await client.stop();
      }
    },
  );
});
