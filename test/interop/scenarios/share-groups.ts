import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { uniqueName } from '../../support/index.ts';
import { ClientError } from '../adapter.ts';
import { isKafka } from '../cluster.ts';
import { numbered, type Scenario } from '../stage.ts';

/**
 * Apache Kafka must serve a share group, which shows that the adapter uses it rightly. On Highwater the client
 * must say that the broker lacks them, which a client that retries until its time runs out does not.
 */
export const refuseShareGroup: Scenario = async ({ client, observer, start, repeat }) => {
  const topic = await observer.createTopic(1);
  // A new share group starts at the end of the log.
  repeat(() => observer.write(topic, 0, numbered(1)));
  const attempt = (await start()).call('share', { topic, group: uniqueName() });
  if (isKafka) {
    await attempt;
  } else if (client.hangsOnShareGroups) {
    // Fails once the client learns to give up, so that the warning in the docs goes too.
    expect(await Promise.race([Promise.allSettled([attempt]), sleep(10_000, 'waiting')])).toBe('waiting');
  } else {
    const error = await attempt.catch((failure: unknown) => failure);
    expect(error).toBeInstanceOf(ClientError);
    expect(String(error)).toMatch(/support|too old/i);
    expect(String(error)).not.toMatch(/timed? ?out/i);
  }
};
