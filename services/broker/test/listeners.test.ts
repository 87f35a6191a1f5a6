import { expect, test } from 'vitest';
import { resolveBrokerConfig } from '../src/config.ts';
import { planListeners } from '../src/listeners.ts';

/** Each listener as `NAME tls login`, without the words that do not apply. */
function plan(names: string, map: string, hasCertificate: boolean): string[] {
  const listeners = names.replace(/\w+/g, '$&://127.0.0.1:0');
  const config = resolveBrokerConfig(
    new Map(Object.entries({ listeners, 'listener.security.protocol.map': map })),
  );
  const listen = names === '' ? { host: '127.0.0.1', port: 0 } : undefined;
  return planListeners(listen, config, hasCertificate).map(
    ({ name, usesTls, requiresLogin }) => `${name}${usesTls ? ' tls' : ''}${requiresLogin ? ' login' : ''}`,
  );
}

test.each([
  ['', '', false, ['PLAINTEXT']],
  ['', '', true, ['SSL tls']],
  ['', 'SSL:SASL_SSL', true, ['SSL tls login']],
  ['A,SASL_PLAINTEXT', '', false, ['A', 'SASL_PLAINTEXT login']],
  ['A,PLAINTEXT,SSL,SASL_SSL', '', true, ['A tls', 'PLAINTEXT', 'SSL tls', 'SASL_SSL tls login']],
  ['A,B', 'a:plaintext, B:SASL_SSL,SSL:SSL', true, ['A', 'B tls login']],
])('listeners %j with the map %j and a certificate: %s', (names, map, hasCertificate, expected) => {
  expect(plan(names, map, hasCertificate)).toEqual(expected);
});

test.each([
  ['SASL_SSL', '', 'SASL_SSL speaks TLS, which needs --tls-cert'],
  ['A', 'A:SSL', 'A speaks TLS, which needs --tls-cert'],
  ['A', 'A:TLS', 'must be a list of NAME:PROTOCOL'],
  ['A', 'A:PLAINTEXT,A:SASL_PLAINTEXT', 'names A twice'],
  ['OUTSIDE', 'OUTSDIE:SASL_PLAINTEXT', 'no listener named "OUTSDIE"'],
])('listeners %j with the map %j are refused', (names, map, message) => {
  expect(() => plan(names, map, false)).toThrow(message);
});
