import { connectWithoutReports, connectWithPromises, connectWithReports } from './confluent.ts';
import type { Contender } from './driver.ts';
import {
  connectForSend,
  connectForSendAll,
  connectWithoutBatching,
  connectWithoutPool,
} from './highwater.ts';
import { connectKafkaJs } from './kafkajs.ts';

const usual = { recordsPerCall: 1000, callsAtOnce: 8, keepsOrder: true };

/** The peers are bound by their own CPU. Larger calls, more overlap or a longer linger do not speed them up. */
export const contenders = {
  'send-all': { ...usual, label: 'Highwater `sendAll`', connect: connectForSendAll },
  send: { ...usual, label: 'Highwater `send`', connect: connectForSend },
  kafkajs: {
    ...usual,
    label: 'KafkaJS',
    keepsOrder: false,
    connect: connectKafkaJs,
  },
  confluent: { ...usual, label: 'Confluent `produce`', callsAtOnce: 64, connect: connectWithReports },
  'confluent-no-reports': {
    ...usual,
    label: 'Confluent `produce`, failures reported only',
    callsAtOnce: 1,
    connect: connectWithoutReports,
  },
  'confluent-promises': { ...usual, label: 'Confluent `send`', callsAtOnce: 2, connect: connectWithPromises },
  'no-pool': { ...usual, label: 'Without the pool', connect: connectWithoutPool },
  'no-batching': { ...usual, label: 'Without batching', callsAtOnce: 1, connect: connectWithoutBatching },
} satisfies Record<string, Contender>;

export type ContenderName = keyof typeof contenders;

export const contenderNames = Object.keys(contenders) as ContenderName[];

export function contenderName(text: string | undefined): ContenderName {
  const name = contenderNames.find((known) => known === text);
  if (name === undefined) throw new Error(`There is no client "${String(text)}". --help lists them.`);
  return name;
}
