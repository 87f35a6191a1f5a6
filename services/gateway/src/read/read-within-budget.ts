import type { ServerResponse } from 'node:http';
import { type Caller, throwIfRevoked } from '../auth/caller.ts';
import { DEFAULT_READ_BYTES, MIN_FOLLOWING_WAIT_MS } from '../limits.ts';
import type { ReadStart } from './read-start.ts';
import { type ReadLimits, readTopic, type TopicPage } from './read-topic.ts';

/** Reads one page for one request, within the gateway's bounds on reads and on memory. */
export async function readWithinBudget(
  caller: Caller,
  response: ServerResponse,
  topic: string,
  start: ReadStart,
  {
    maxRecords,
    maxBytes: askedBytes,
    waitMs,
  }: { readonly maxRecords: number; readonly maxBytes: number; readonly waitMs: number },
): Promise<TopicPage> {
  const maxBytes = Math.min(askedBytes, caller.traffic.bounds.maxBodyBytes);
  const signal = caller.beginRead(response);
  const page = await readWithRoom(caller, response, topic, start, { maxRecords, maxBytes, waitMs, signal });
  throwIfRevoked(signal);
  return page;
}

async function readWithRoom(
  { brokers, traffic }: Caller,
  response: ServerResponse,
  topic: string,
  start: ReadStart,
  limits: ReadLimits,
): Promise<TopicPage> {
  const { maxBytes, waitMs } = limits;
  const isFollowing = waitMs >= MIN_FOLLOWING_WAIT_MS;
  if (maxBytes <= DEFAULT_READ_BYTES) {
    return readTopic(brokers, topic, start, {
      ...limits,
      isFollowing: isFollowing && start.kind === 'cursor',
    });
  }
  // A large page needs its room before it is fetched, but must not keep that from others through a wait.
  traffic.hold(response, maxBytes);
  const page = await readTopic(brokers, topic, start, { ...limits, waitMs: 0 });
  traffic.hold(response, 0);
  if (page.records.length > 0 || waitMs === 0) return page;
  const rest = { ...limits, maxBytes: DEFAULT_READ_BYTES, isFollowing };
  return readTopic(brokers, topic, { kind: 'cursor', cursor: page.cursor }, rest);
}
