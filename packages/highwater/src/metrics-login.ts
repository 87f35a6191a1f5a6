import { METRICS_USER } from '@highwater/metadata';
import { systemRandom } from '@highwater/runtime/core';
import { Login } from '@highwater/transport';

/** Only if the brokers require it, so that the service goes on working while authentication is off. */
export function metricsLogin(password: string | undefined): Login | undefined {
  if (password === undefined) return undefined;
  return new Login(
    { mechanism: 'SCRAM-SHA-256', username: METRICS_USER, password, onlyIfRequired: true },
    systemRandom,
  );
}
