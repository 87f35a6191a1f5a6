import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { Admin, Cluster, Consumer, Producer } from '../src/index.ts';
import { faultOf } from '../src/producer/check-record.ts';

const bootstrap = '127.0.0.1:1';

test.each([
  [Admin, undefined, 'Admin needs an object of options'],
  [Admin, {}, 'bootstrap must name a broker'],
  [Admin, { bootstrap: 'localhost' }, 'bootstrap: "localhost" is not an address'],
  [Admin, { bootstrap, acks: 1 }, 'Admin has no option "acks"'],
  [Producer, { bootstrap, linger: 5 }, 'Producer has no option "linger"'],
  [Producer, { bootstrap, acks: -1 }, 'acks must be one of 0, 1, "all", not -1'],
  [Producer, { bootstrap, acks: 1, idempotent: true }, 'idempotent needs acks "all"'],
  [Producer, { bootstrap, maxInFlight: 6 }, 'maxInFlight must be a whole number from 1 to 5'],
  [Producer, { bootstrap, bufferBytes: 1000 }, 'bufferBytes must be a whole number from 16384'],
  [Producer, { bootstrap, compression: 'brotli' }, 'compression must be one of'],
  [Producer, { bootstrap, valueSerializer: 'json' }, 'valueSerializer must be a function'],
  [Consumer, { bootstrap, group: 'g' }, 'Consumer has no option "group"'],
  [Consumer, { bootstrap, fetchWaitMs: '500' }, 'fetchWaitMs must be a whole number'],
])('bad options are refused by name (%#)', (Client, options, message) => {
  expect(() => new Client(options as never)).toThrow(message);
});

const sasl = { mechanism: 'PLAIN', username: 'alice', password: 'hunter2' } as const;
const pem = (label: string): string => `-----BEGIN ${label}-----\nhunter2\n-----END ${label}-----`;

test.each([
  [{ sasl: 'alice:hunter2' }, 'sasl must be an object with mechanism, username, password'],
  [{ sasl: { ...sasl, mechanism: 'plain' } }, 'sasl.mechanism must be one of "PLAIN"'],
  [{ sasl: { ...sasl, username: '' } }, 'sasl.username must be a string of 1 to 255'],
  [{ sasl: { ...sasl, password: 'hunter2\0' } }, 'sasl.password must be a string'],
  [{ sasl: { ...sasl, pass: 'hunter2' } }, 'sasl has no option "pass"'],
  [{ tls: pem('PRIVATE KEY') }, 'tls must be an object'],
  [{ tls: { rejectUnauthorized: false } }, 'tls has no option "rejectUnauthorized"'],
  [{ tls: { ca: 'ca.pem' } }, 'tls.ca must be the contents of a PEM file'],
  [{ tls: { ca: [] } }, 'tls.ca holds no certificate'],
  [{ tls: { ca: pem('CERTIFICATE') } }, 'tls.ca holds no certificate'],
  [{ tls: { key: pem('PRIVATE KEY') } }, 'tls.cert must be the contents of a PEM file'],
  [{ tls: { servername: 'https://kafka' } }, 'tls.servername must be a host name'],
])('bad security options are refused without quoting a secret (%#)', (options, message) => {
  const make = () => new Admin({ bootstrap, ...options } as never);
  expect(make).toThrow(message);
  expect(make).not.toThrow('hunter2');
});

test('inspecting a client does not show its password', () => {
  const options = { bootstrap, sasl };
  const cluster = new Cluster(options);
  const clients = [
    new Admin(options),
    new Producer(options),
    new Consumer(options),
    cluster,
    cluster.share(),
  ];
  const shown = inspect(clients, { depth: Infinity, showHidden: true, getters: true });
  expect(shown).toContain('alice');
  expect(shown).not.toContain('hunter2');
});

test.each([
  ['text', 'must be an object'],
  [{}, 'value must be'],
  [{ value: { a: 1 } }, 'value must be'],
  [{ value: '', key: 1 }, 'key must be'],
  [{ value: '', partition: -1 }, 'partition must be'],
  [{ value: '', timestamp: 1.5 }, 'timestamp must be'],
  [{ value: '', headers: { a: 'b' } }, 'headers must be'],
  [{ value: '', headers: [{ key: 'a' }] }, 'headers must be'],
])('the record %j is refused', (record, fault) => {
  expect(faultOf(record)).toContain(fault);
});
