import { quote, SettingError } from '@highwater/metadata';
import { type Address, parseAddress } from '@highwater/transport';
import type { BrokerConfig } from './config.ts';

const WILDCARD_HOSTS = ['0.0.0.0', '::'];
const PROTOCOLS = ['PLAINTEXT', 'SSL', 'SASL_PLAINTEXT', 'SASL_SSL'];
const PROTOCOL_MAP = 'listener.security.protocol.map';

/** A client is told the addresses of the listeners that have the same name as the one that it came in on. */
export interface ListenerPlan {
  readonly name: string;
  readonly bind: Address;
  /** Port 0 stands for the port that was bound. */
  readonly advertised: Address;
  readonly usesTls: boolean;
  /** Its protocol is one of the SASL ones. */
  readonly requiresLogin: boolean;
}

/** The broker's listeners, with the one that followers use first. Throws `SettingError`. */
export function planListeners(
  listen: Address | undefined,
  config: BrokerConfig,
  hasCertificate: boolean,
): ListenerPlan[] {
  const defaultProtocol = hasCertificate ? 'SSL' : 'PLAINTEXT';
  const binds = parseListeners('listeners', config.listeners);
  if ((listen === undefined) === (binds.size === 0))
    throw new SettingError('Give either --listen or the listeners setting');
  if (listen !== undefined) binds.set(defaultProtocol, listen);
  const advertised = parseListeners('advertised.listeners', config.advertisedListeners);
  const interBrokerName = config.interBrokerListenerName.toUpperCase();

  const protocols = parseProtocolMap(config.listenerSecurityProtocolMap);
  // Kafka's default map, which files often repeat, has each protocol stand for itself.
  const mappedNames = [...protocols].flatMap(([name, protocol]) => (name === protocol ? [] : [name]));

  const unknown = [...advertised.keys(), interBrokerName, ...mappedNames].find(
    (name) => name !== '' && !binds.has(name),
  );
  if (unknown !== undefined) {
    throw new SettingError(
      `There is no listener named ${quote(unknown)}, only ${[...binds.keys()].join(' and ')}`,
    );
  }
  const plans = [...binds].map(([name, bind]): ListenerPlan => {
    const protocol = protocols.get(name) ?? (PROTOCOLS.includes(name) ? name : defaultProtocol);
    const usesTls = protocol.endsWith('SSL');
    if (usesTls && !hasCertificate)
      throw new SettingError(`The listener ${name} speaks TLS, which needs --tls-cert and --tls-key`);
    const requiresLogin = protocol.startsWith('SASL_');
    return { name, bind, advertised: advertised.get(name) ?? bind, usesTls, requiresLogin };
  });
  const unreachable = plans.find((plan) => WILDCARD_HOSTS.includes(plan.advertised.host));
  if (unreachable !== undefined) {
    const {
      name,
      advertised: { host, port },
    } = unreachable;
    throw new SettingError(
      `Clients cannot connect to ${host}: set advertised.listeners=${name}://HOST:${port}`,
    );
  }
  return plans.sort((a, b) => Number(b.name === interBrokerName) - Number(a.name === interBrokerName));
}

function parseListeners(settingName: string, text: string): Map<string, Address> {
  const listeners = new Map<string, Address>();
  for (const part of text === '' ? [] : text.split(',')) {
    const [, rawName = '', address = ''] = /^(\w{1,64}):\/\/(.+)$/.exec(part.trim()) ?? [];
    const name = rawName.toUpperCase();
    if (listeners.has(name)) throw new SettingError(`${settingName} names ${name} twice`);
    try {
      // As in Kafka, no host means every interface.
      listeners.set(name, parseAddress(address.startsWith(':') ? `0.0.0.0${address}` : address));
    } catch {
      throw new SettingError(`${settingName} must be a list of NAME://HOST:PORT, not ${quote(part)}`);
    }
  }
  return listeners;
}

function parseProtocolMap(text: string): Map<string, string> {
  const protocols = new Map<string, string>();
  for (const part of text === '' ? [] : text.split(',')) {
    const [, name = '', protocol = ''] = /^(\w{1,64}):(\w+)$/.exec(part.trim().toUpperCase()) ?? [];
    if (!PROTOCOLS.includes(protocol)) {
      throw new SettingError(
        `${PROTOCOL_MAP} must be a list of NAME:PROTOCOL, with one of ${PROTOCOLS.join(', ')}, not ${quote(part)}`,
      );
    }
    if (protocols.has(name)) throw new SettingError(`${PROTOCOL_MAP} names ${name} twice`);
    protocols.set(name, protocol);
  }
  return protocols;
}
