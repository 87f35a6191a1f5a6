import { ControllerChannel, DescribeLease, isUnanswered } from '@highwater/metadata';
import type { Address } from '@highwater/transport';
import type { ControllerContext } from '../context.ts';

const ANSWER_TIMEOUT_MS = 1_000;

/**
 * Asks each peer once whether it holds a lease, and returns the first holder that is not `holder`. One store gives
 * one lease, so a second means that the controllers reach different stores, or that theirs has just lost the key.
 * A peer that does not answer counts as holding none.
 */
export async function findRival(
  { network, clock, random, controllerId, security }: ControllerContext,
  peers: readonly Address[],
  holder: string,
): Promise<string | undefined> {
  const ask = async (address: Address): Promise<string> => {
    const channel = new ControllerChannel({
      network,
      clock,
      random,
      clientId: `controller-${controllerId}`,
      login: security.secret?.login,
      addresses: () => [address],
    });
    const answer = await channel.call(DescribeLease, {}, ANSWER_TIMEOUT_MS).finally(() => channel.close());
    return isUnanswered(answer) ? holder : (answer.holder ?? holder);
  };
  return (await Promise.all(peers.map(ask))).find((other) => other !== holder);
}
