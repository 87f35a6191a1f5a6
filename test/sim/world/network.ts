import { crc32 } from 'node:zlib';
import type { Api } from '@highwater/protocol';
import type { Address, Link, LinkOptions, Listener, Network } from '@highwater/transport';
import { describeMessage } from './describe-message.ts';
import type { Dice } from './dice.ts';
import { SimLink, socketError } from './link.ts';
import {
  type HostName,
  type Message,
  type MessageFilter,
  nameOf,
  Rule,
  type RuleAction,
} from './messages.ts';
import type { Host, Process } from './process.ts';
import type { World } from './world.ts';

const CONNECT_RETRY_MS = 200;
const MAX_LATE_MS = 4_000;

interface Binding {
  readonly process: Process;
  readonly options: LinkOptions;
  readonly onLink: (link: Link) => void;
}

/** The network between all hosts, and the ways to disturb it. */
export class SimNetwork {
  readonly world: World;
  /** The usual one-way delay. Each message takes from half of it to one and a half times it. */
  meanLatencyMs = 0.5;
  /** The share of messages that are lost with their connection, and that are up to seconds late. */
  lossRate = 0;
  lateRate = 0;
  readonly counts = { messages: 0, lost: 0, late: 0 };
  readonly #dice: Dice;
  readonly #hosts = new Map<string, Host>();
  readonly #bindings = new Map<string, Binding>();
  readonly #cuts = new Map<string, Set<string>>();
  readonly #rules = new Set<Rule>();
  readonly #blocked = new Map<() => void, Process>();

  constructor(world: World) {
    this.world = world;
    this.#dice = world.dice.fork();
  }

  /** Nothing gets from `from` to `to` until `heal`. What was sent meanwhile then arrives late, as with TCP. */
  cut(from: HostName, to: HostName): void {
    this.world.trace?.('network', `cut ${nameOf(from)} -> ${nameOf(to)}`);
    this.#cuts.set(nameOf(from), (this.#cuts.get(nameOf(from)) ?? new Set<string>()).add(nameOf(to)));
  }

  /** Cuts both ways between `host` and each of `others`, which by default is everyone but `client`. */
  isolate(host: HostName, others: readonly HostName[] = this.#servers): void {
    for (const other of others.filter((candidate) => nameOf(candidate) !== nameOf(host))) {
      this.cut(host, other);
      this.cut(other, host);
    }
  }

  /** Ends one cut; or with one host, all cuts from and to it; or with none, every cut. Rules stay. */
  heal(from?: HostName, to?: HostName): void {
    this.world.trace?.('network', `heal ${nameOf(from ?? 'all')} -> ${nameOf(to ?? 'all')}`);
    if (from === undefined) this.#cuts.clear();
    else if (to !== undefined) this.#cuts.get(nameOf(from))?.delete(nameOf(to));
    else {
      this.#cuts.delete(nameOf(from));
      for (const targets of this.#cuts.values()) targets.delete(nameOf(from));
    }
    this.#wakeBlocked();
  }

  /** Keeps messages on the wire, and all behind them on their connections. They outlive their sender. */
  hold<A extends Api>(filter: MessageFilter<A>): Rule {
    return this.#addRule('hold', filter);
  }

  /** Keeps messages in their sender, which reads their file regions only once they are released. */
  stall(filter: MessageFilter & { readonly when?: undefined }): Rule {
    return this.#addRule('stall', filter);
  }

  /** Loses messages, and resets their connections. To lose one in silence, hold it for good. */
  drop<A extends Api>(filter: MessageFilter<A>): Rule {
    return this.#addRule('drop', filter);
  }

  /** Only counts messages as they are sent, and shows them to `when`. */
  watch<A extends Api>(filter: MessageFilter<A>): Rule {
    return this.#addRule('watch', filter);
  }

  addHost(name: string): Host {
    if (this.#hosts.has(name)) throw new Error(`There is a host named ${name} already`);
    const host = { name, isPowered: true, clockSkewMs: 0 };
    this.#hosts.set(name, host);
    return host;
  }

  /** The network as one process sees it. */
  of(process: Process): Network {
    return {
      listen: (address, options, onLink) => this.#listen(address, { process, options, onLink }),
      connect: (address, options, timeoutMs) => this.#connect(process, address, options, timeoutMs),
    };
  }

  isCut(from: Host, to: Host): boolean {
    return this.#cuts.size > 0 && this.#cuts.get(from.name)?.has(to.name) === true;
  }

  latencyMs(): number {
    if (this.lateRate === 0 || !this.#dice.chance(this.lateRate))
      return this.meanLatencyMs * (0.5 + this.#dice.random());
    this.counts.late++;
    return this.#dice.scale(20, MAX_LATE_MS);
  }

  /** How long a socket is too full to take a file region. */
  readDelayMs(): number {
    return this.latencyMs() / 2;
  }

  isLost(): boolean {
    const isLost = this.lossRate > 0 && this.#dice.chance(this.lossRate);
    if (isLost) this.counts.lost++;
    return isLost;
  }

  /** What becomes of a message as it leaves: it is lost, or held by a rule, or neither. */
  fateOf(message: Message, frame: Buffer): 'lost' | Rule | undefined {
    this.counts.messages++;
    this.world.mix(crc32(frame));
    for (const rule of this.#rules) if (rule.action === 'watch') rule.catches(message);
    const isLost = this.ruleFor(message, 'drop') !== undefined || this.isLost();
    const fate = isLost ? 'lost' : this.ruleFor(message, 'hold');
    const note = fate === undefined ? '' : isLost ? 'LOST ' : 'HELD ';
    this.world.trace?.(message.from, `${note}-> ${message.to} ${describeMessage(message, frame)}`);
    return fate;
  }

  ruleFor(message: Message, action: RuleAction): Rule | undefined {
    for (const rule of this.#rules) if (rule.action === action && rule.catches(message)) return rule;
    return undefined;
  }

  /** Runs `retry` in `process` when a cut is next healed or a rule released. */
  onChange(process: Process, retry: () => void): void {
    this.#blocked.set(retry, process);
  }

  get #servers(): string[] {
    return [...this.#hosts.keys()].filter((name) => name !== 'client');
  }

  #addRule<A extends Api>(action: RuleAction, filter: MessageFilter<A>): Rule {
    const rule = new Rule(action, filter, () => {
      this.#rules.delete(rule);
      this.#wakeBlocked();
    });
    this.#rules.add(rule);
    return rule;
  }

  #wakeBlocked(): void {
    for (const [retry, process] of this.#blocked) process.after(this.latencyMs(), retry);
    this.#blocked.clear();
  }

  #listen(address: Address, binding: Binding): Promise<Listener> {
    const key = `${address.host}:${address.port}`;
    if (this.#bindings.has(key)) return Promise.reject(socketError('EADDRINUSE'));
    const close = (): void => {
      if (binding.process.onExit.delete(close)) this.#bindings.delete(key);
    };
    this.#bindings.set(key, binding);
    binding.process.onExit.add(close);
    return Promise.resolve({ address, close });
  }

  /** The kernel answers, so a paused process still gets connections, and accepts them when it wakes. */
  #connect(process: Process, address: Address, options: LinkOptions, timeoutMs: number): Promise<Link> {
    const deadlineMs = this.world.nowMs + timeoutMs;
    return new Promise((resolve, reject) => {
      const attempt = (): void => {
        const host = this.#hosts.get(address.host);
        const binding = this.#bindings.get(`${address.host}:${address.port}`);
        const leftMs = deadlineMs - this.world.nowMs;
        if (leftMs <= 1e-6) return reject(socketError('ETIMEDOUT'));
        if (!host?.isPowered || this.isCut(process.host, host) || this.isCut(host, process.host)) {
          process.after(Math.min(CONNECT_RETRY_MS, leftMs), attempt);
          return;
        }
        if (binding === undefined) return reject(socketError('ECONNREFUSED'));
        const [near, far] = SimLink.pair(this, address, { process, options }, binding);
        binding.process.after(0, () => binding.onLink(far));
        resolve(near);
      };
      process.after(Math.min(2 * this.latencyMs(), timeoutMs), attempt);
    });
  }
}
