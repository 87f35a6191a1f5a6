import { AlterPartition, type ControllerChannel, isUnanswered } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import { Notifier } from '@highwater/runtime/core';
import type { BrokerContext } from '../context.ts';
import type { IsrProposal } from '../partition/isr-tracker.ts';
import type { Leadership } from '../partition/leadership.ts';

const REQUEST_TIMEOUT_MS = 3_000;
/** A proposal that is still open this long after the controller answered is sent again. */
const RESEND_DELAY_MS = 1_000;
/** Proposals and their members together. It is well below the array elements that a request may have. */
const MAX_REQUEST_ELEMENTS = 50_000;

/**
 * Sends leaders' ISR proposals to the controller, as many a request as fit. It never tells a leader
 * an outcome: that arrives through the metadata. Sending one twice is harmless, as it names a partition epoch.
 */
export class IsrProposer {
  readonly #context: BrokerContext;
  readonly #brokerEpoch: () => number;
  readonly #channel: ControllerChannel;
  readonly #added: Notifier;
  readonly #leaderships = new Set<Leadership>();
  #hasNews = false;

  constructor(context: BrokerContext, brokerEpoch: () => number) {
    this.#context = context;
    this.#brokerEpoch = brokerEpoch;
    this.#channel = context.openChannel();
    this.#added = new Notifier(context.clock);
    this.#run().catch(context.onFailure);
  }

  add(leadership: Leadership): void {
    this.#leaderships.add(leadership);
    this.#hasNews = true;
    this.#added.notify();
  }

  close(): void {
    this.#channel.close();
    this.#added.notify();
  }

  async #run(): Promise<void> {
    const channel = this.#channel;
    while (!channel.isClosed) {
      this.#hasNews = false;
      for (const leadership of this.#leaderships) {
        if (leadership.hasEnded || leadership.tracker.proposal === undefined)
          this.#leaderships.delete(leadership);
      }
      const proposals = [...this.#leaderships].flatMap(({ tracker }) => tracker.proposal ?? []);
      if (!(await this.#send(proposals))) continue;
      await this.#added.until(
        () => this.#hasNews || channel.isClosed,
        proposals.length > 0 ? RESEND_DELAY_MS : Infinity,
      );
    }
  }

  /** Returns false as soon as a request goes unanswered. */
  async #send(all: readonly IsrProposal[]): Promise<boolean> {
    const { brokerId, logger } = this.#context;
    for (const proposals of inRequests(all)) {
      const request = { brokerId, brokerEpoch: this.#brokerEpoch(), proposals };
      const response = await this.#channel.call(AlterPartition, request, REQUEST_TIMEOUT_MS);
      if (isUnanswered(response)) return false;
      if (response.errorCode !== ErrorCode.NONE)
        logger.warn({ problem: response.errorMessage }, 'ISR changes were refused');
    }
    return true;
  }
}

export function* inRequests(proposals: readonly IsrProposal[]): Generator<IsrProposal[]> {
  const largestIsr = proposals.reduce((largest, { isr }) => Math.max(largest, isr.length), 0);
  const count = Math.floor(MAX_REQUEST_ELEMENTS / (1 + largestIsr));
  for (let start = 0; start < proposals.length; start += count) yield proposals.slice(start, start + count);
}
