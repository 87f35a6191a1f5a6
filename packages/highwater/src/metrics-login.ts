import { METRICS_USER } from '@highwater/metadata';
import { Login, systemRandom } from '@highwater/protocol';

/** Only if the brokers require it, so that the service goes on working while authentication is off. */
export function metricsLogin(password: string | undefined): Login | undefined {
  if (password === undefined) return undefined;
  return new Login(
    { mechanism: 'SCRAM-SHA-256', username: METRICS_USER, password, onlyIfRequired: true },
    systemRandom,
  );
}
