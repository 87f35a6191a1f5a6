import {
  type AssignorName,
  type Consumer,
  type ConsumerOptions,
  type ConsumerRecord,
  KafkaError,
} from '@highwater/client';
import { type Api, Heartbeat, JoinGroup, OffsetCommit, OffsetFetch, SyncGroup } from '@highwater/protocol';
import { type Clock, sleep } from '@highwater/runtime/core';
import { GROUP_TOPIC, type Run } from '../random/run.ts';
import type { Dice } from '../world/dice.ts';
import { MemberHost } from './member-host.ts';
import type { Referee } from './referee.ts';

const ASSIGNOR_CHOICES: readonly AssignorName[][] = [
  ['range'],
  ['roundrobin'],
  ['cooperative-sticky'],
  ['cooperative-sticky'],
];

type MemberFault = (host: MemberHost, durationMs: number) => Promise<unknown>;

/** The group's members: applications of several kinds, and what befalls them. */
export class Members {
  readonly hosts: readonly MemberHost[];
  readonly sessionTimeoutMs: number;
  readonly #run: Run;
  readonly #referee: Referee;
  readonly #dice: Dice;
  readonly #assignors: readonly AssignorName[];
  readonly #staticHosts: ReadonlySet<MemberHost>;

  constructor(run: Run, referee: Referee) {
    const dice = (this.#dice = run.sim.dice.fork());
    this.#run = run;
    this.#referee = referee;
    this.#assignors = dice.pick(ASSIGNOR_CHOICES);
    this.sessionTimeoutMs = dice.pick([600, 1_000, 2_000, 4_000]);
    this.hosts = Array.from(
      { length: dice.int(2, 4) },
      (_, index) => new MemberHost(run.sim, run.cluster, `m${index + 1}`),
    );
    const staticShare = dice.pick([0, 0, 0.5, 1]);
    this.#staticHosts = new Set(this.hosts.filter(() => dice.chance(staticShare)));
  }

  /** Starts them all and disturbs them until healing begins. By the time it resolves, all run again. */
  async live(): Promise<void> {
    const [run, dice] = [this.#run, this.#dice];
    const busy = new Map<MemberHost, Promise<unknown>>();
    const faults = Object.entries(this.#faults());
    const maxGapMs = dice.pick([600, 1_500, 4_000]);
    for (const host of this.hosts) this.#start(host);
    while (await run.wait(dice.random() * maxGapMs)) {
      const host = dice.pick(this.hosts);
      if (busy.has(host)) continue;
      const [name, fault] = dice.pick(faults);
      run.count(`fault: ${name}`);
      const durationMs = dice.chance(0.3) ? dice.scale(1, 500) : dice.int(500, 2 * this.sessionTimeoutMs);
      busy.set(
        host,
        fault(host, durationMs).then(() => busy.delete(host), run.sim.world.fail),
      );
    }
    await Promise.all(busy.values());
  }

  #faults(): Record<string, MemberFault> {
    const [run, dice, { network, logs }] = [this.#run, this.#dice, this.#run.sim];
    const restart =
      (end: (host: MemberHost) => void | Promise<void>): MemberFault =>
      async (host, durationMs) => {
        await end(host);
        await run.wait(durationMs);
        this.#start(host);
      };
    return {
      'member closed': restart((host) => host.stop()),
      'member killed': restart((host) => host.kill()),
      'member loses power': restart((host) => host.powerCut()),
      async 'member paused'(host, durationMs) {
        host.pause();
        await run.wait(durationMs);
        host.resume();
      },
      async 'member cut off'(host, durationMs) {
        logs.add(host.name, 'fault', 'cut off');
        network.isolate(
          host,
          run.cluster.brokers.filter(() => dice.chance(0.7)),
        );
        await run.wait(durationMs);
        network.heal(host);
      },
      async 'group messages held or lost'(host, durationMs) {
        const api = dice.pick<Api>([
          JoinGroup,
          SyncGroup,
          Heartbeat,
          OffsetCommit,
          OffsetCommit,
          OffsetFetch,
        ]);
        const route = dice.chance(0.5) ? { from: host } : { to: host };
        const rule = network[dice.pick(['hold', 'drop'] as const)]({ api, ...route, count: dice.int(1, 3) });
        logs.add(host.name, 'fault', `${rule.action} ${api.name}`, { way: Object.keys(route) });
        await run.wait(durationMs);
        rule.release();
      },
    };
  }

  #start(host: MemberHost): void {
    const dice = this.#dice.fork();
    const sessionTimeoutMs = this.sessionTimeoutMs;
    const autoCommit = dice.chance(0.6);
    const options: Partial<ConsumerOptions> = {
      // An eager member beside cooperative ones is a group in the middle of an upgrade.
      assignors: dice.chance(0.8) ? this.#assignors : [...this.#assignors, 'range'],
      groupInstanceId: this.#staticHosts.has(host) ? host.name : undefined,
      autoCommit,
      autoCommitIntervalMs: autoCommit ? dice.pick([50, 300, 2_000]) : undefined,
      sessionTimeoutMs,
      heartbeatIntervalMs: Math.floor(sessionTimeoutMs / dice.pick([3, 8])),
      maxPollIntervalMs: dice.pick([1, 2]) * sessionTimeoutMs,
      connectTimeoutMs: 1_000,
      requestTimeoutMs: dice.pick([1_500, 5_000]),
      metadataMaxAgeMs: 2_000,
      onLost: () => this.#run.count('seen: partitions lost'),
    };
    const { process, consumer } = host.start(options, (network) => this.#referee.tap.wrap(network));
    const isOpen = (): boolean => host.consumer === consumer;
    this.#apply(consumer, process.clock, dice, autoCommit, isOpen).catch(this.#run.sim.world.fail);
  }

  async #apply(
    consumer: Consumer,
    clock: Clock,
    dice: Dice,
    autoCommit: boolean,
    isOpen: () => boolean,
  ): Promise<void> {
    const work = async ({ partition, offset }: ConsumerRecord): Promise<void> => {
      const isStuck = !this.#run.isHealing() && dice.chance(0.005);
      await sleep(clock, isStuck ? dice.int(1, 3 * this.sessionTimeoutMs) : dice.scale(0.1, 30));
      this.#referee.finished(partition, offset);
    };
    const usesLoop = dice.chance(0.5);
    consumer.subscribe([GROUP_TOPIC]);
    while (isOpen()) {
      try {
        if (usesLoop) {
          for await (const record of consumer) {
            await work(record);
            if (!autoCommit) await consumer.commit();
          }
          return;
        }
        const records = await consumer.poll({ maxRecords: dice.int(1, 8) });
        for (const record of records) await work(record);
        if (!autoCommit && records.length > 0) await consumer.commit();
      } catch (error) {
        if (!(error instanceof KafkaError)) throw error;
        if (error.code === 'CLIENT_CLOSED') return;
        this.#run.count(`seen: ${error.code}`);
        // A join that was delayed on the wire fences the static member that sent it.
        if (error.code === 'FENCED_INSTANCE_ID') consumer.subscribe([GROUP_TOPIC]);
        else if (error.code === 'CORRUPT_MESSAGE' && error.location !== undefined) {
          // A reader meets damage while no sound replica is in sync.
          await consumer.seek(error.location, consumer.position(error.location));
          await sleep(clock, 200);
        } else if (!['PARTITION_LOST', 'TIMED_OUT', 'CONNECTION_FAILED'].includes(error.code)) throw error;
      }
    }
  }
}
