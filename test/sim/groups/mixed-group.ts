import { OFFSETS_TOPIC } from '@highwater/metadata';
import { ErrorCode, IncrementalAlterConfigs, ListGroups } from '@highwater/protocol';
import type { BrokerNode } from '../cluster/services.ts';
import type { Run } from '../random/run.ts';
import type { Simulation } from '../simulation.ts';
import { show } from '../world/describe-message.ts';
import { Violation } from '../world/world.ts';
import { INTERVAL_MS, type Kind, MIXED_GROUP_ID, MixedMember, SESSION_MS } from './mixed-member.ts';

const GROUP_RESOURCE = 32;
const KIND_CHOICES: readonly Kind[][] = [
  ['consumer', 'static', 'pattern'],
  ['consumer', 'static', 'pattern', 'cooperative', 'eager'],
  ['consumer', 'cooperative', 'cooperative', 'eager'],
  ['static', 'cooperative', 'cooperative'],
];

export async function setUpMixedGroup(sim: Simulation, broker: BrokerNode): Promise<void> {
  const configs = Object.entries({ 'session.timeout': SESSION_MS, 'heartbeat.interval': INTERVAL_MS }).map(
    ([name, value]) => ({ name: `consumer.${name}.ms`, value: String(value), configOperation: 0 }),
  );
  const resources = [{ resourceType: GROUP_RESOURCE, resourceName: MIXED_GROUP_ID, configs }];
  const { responses } = await sim.client.request(broker, IncrementalAlterConfigs, {
    resources,
    validateOnly: false,
  });
  if (responses[0]?.errorCode !== ErrorCode.NONE)
    throw new Error(`The group's settings were refused: ${show(responses)}`);
}

/** A group whose members come and go in both protocols. No partition may have two owners, and in the end each has one. */
export class MixedGroup {
  readonly #run: Run;
  readonly #members = new Set<MixedMember>();
  readonly #lives: Promise<void>[] = [];

  constructor(run: Run) {
    this.#run = run;
  }

  /** Replaces members until healing begins. */
  async live(): Promise<void> {
    const run = this.#run;
    const dice = run.sim.dice.fork();
    const kinds = dice.pick(KIND_CHOICES);
    const replaceOften = async (name: string): Promise<void> => {
      let member = this.#start(name, dice.pick(kinds));
      while (await run.wait(dice.scale(200, 6_000))) {
        member.ending = dice.chance(0.8) ? 'leave' : 'crash';
        run.count(`fault: mixed group member's ${member.ending}`);
        await run.wait(dice.scale(10, SESSION_MS));
        member = this.#start(name, dice.pick(kinds));
      }
    };
    await Promise.all(Array.from({ length: dice.int(2, 4) }, (_, index) => replaceOften(`x${index + 1}`)));
  }

  /** Waits for the group to converge, and stops its members. */
  async finish(settle: (findProblem: () => Promise<string | undefined>) => Promise<void>): Promise<void> {
    await settle(async () => {
      await this.#run.sim.sleep(INTERVAL_MS);
      return this.#problem();
    });
    for (const member of this.#members) member.ending ??= 'crash';
    await Promise.all(this.#lives);
  }

  #start(name: string, kind: Kind): MixedMember {
    const member = new MixedMember(this.#run, name, kind, () => this.#checkOwners());
    this.#members.add(member);
    const forget = (): void => void this.#members.delete(member);
    this.#lives.push(member.live().then(forget, this.#run.sim.world.fail));
    return member;
  }

  #checkOwners(): void {
    const { sim } = this.#run;
    const holders = [...this.#members].filter(({ leaseUntilMs }) => sim.nowMs < leaseUntilMs);
    const owned = holders.flatMap((member) => member.owned);
    this.#run.count('groups: assignments checked in a mixed group');
    if (new Set(owned).size < owned.length)
      throw new Violation('two-owners', `in the mixed group, ${sharesOf(holders)}`);
  }

  async #problem(): Promise<string | undefined> {
    const { sim, cluster, plan } = this.#run;
    const coordinator = cluster.leader(OFFSETS_TOPIC);
    const listed =
      coordinator && (await sim.client.request(coordinator, ListGroups, {}).catch(() => undefined));
    const { groupType, groupState } = listed?.groups.find(({ groupId }) => groupId === MIXED_GROUP_ID) ?? {};
    const members = [...this.#members];
    const sizes = members.map(({ owned }) => owned.length);
    const isConverged =
      groupState === 'Stable' &&
      groupType === (members.every(({ isClassic }) => isClassic) ? 'classic' : 'consumer') &&
      Math.max(...sizes) - Math.min(...sizes) <= 1 &&
      members
        .flatMap(({ owned }) => owned)
        .sort()
        .join() === [...Array(plan.groupPartitionCount).keys()].join();
    return isConverged
      ? undefined
      : `the mixed group is ${show([groupType, groupState])}, and ${sharesOf(members)}`;
  }
}

function sharesOf(members: readonly MixedMember[]): string {
  return members.map(({ name, kind, owned }) => `${name} (${kind}) owns ${show(owned)}`).join(', ');
}
