import {
  AlterUserScramCredentials,
  DescribeUserScramCredentials,
  ErrorCode,
  type RequestInit,
  type ResponseOf,
} from '@highwater/protocol';
import {
  MAX_ITERATIONS,
  MAX_PASSWORD_BYTES,
  MAX_USER_NAME_BYTES,
  MIN_ITERATIONS,
  newSalt,
  saltPassword,
  SCRAM_MECHANISMS,
  type ScramMechanism,
} from '@highwater/transport';
import { checkLoginText, checkSecretNames } from '../cluster/security.ts';
import { checkResult, KafkaError } from '../errors.ts';
import { checkArray, integer, oneOf, show } from '../options.ts';
import type { AdminCall } from './admin-call.ts';
import type { NewUser, UserDescription } from './types.ts';

type Alteration = RequestInit<typeof AlterUserScramCredentials>;

const MECHANISM_NAMES = SCRAM_MECHANISMS.map(({ name }) => name);

export function listUsers(call: AdminCall): Promise<UserDescription[]> {
  // Null means all too, but Kafka then fails to answer a caller that it would refuse.
  return call.change('Listing users', DescribeUserScramCredentials, { users: [] }, usersIn);
}

export async function setUser(call: AdminCall, user: NewUser): Promise<void> {
  checkSecretNames('A user', user, ['name', 'password', 'mechanisms', 'iterations']);
  const name = checkLoginText('name', user.name, MAX_USER_NAME_BYTES);
  const password = checkLoginText('password', user.password, MAX_PASSWORD_BYTES);
  const iterations = integer('iterations', user.iterations ?? MIN_ITERATIONS, MIN_ITERATIONS, MAX_ITERATIONS);
  const { mechanisms = MECHANISM_NAMES } = user;
  checkArray('mechanisms', mechanisms);
  if (mechanisms.length === 0) throw new RangeError('mechanisms must name at least one');
  for (const mechanism of mechanisms) oneOf('Each of mechanisms', mechanism, MECHANISM_NAMES);

  const alterationFor = async (mechanism: ScramMechanism): Promise<Alteration> => {
    const subject = { name, mechanism: mechanism.code };
    // Left alone, it would go on accepting the old password.
    if (!mechanisms.includes(mechanism.name)) return { deletions: [subject], upsertions: [] };
    const salting = { salt: newSalt(call.cluster.settings.random), iterations };
    const saltedPassword = await saltPassword(mechanism, password, salting);
    return { deletions: [], upsertions: [{ ...subject, ...salting, saltedPassword }] };
  };
  await alter(call, name, await Promise.all(inSafeOrder(call).map(alterationFor)));
  await awaitUser(call, name, new Set(mechanisms).size);
}

export async function deleteUser(call: AdminCall, name: string): Promise<void> {
  checkLoginText('name', name, MAX_USER_NAME_BYTES);
  const deletions = inSafeOrder(call).map(({ code: mechanism }) => ({
    deletions: [{ name, mechanism }],
    upsertions: [],
  }));
  if (!(await alter(call, name, deletions)))
    throw new KafkaError('RESOURCE_NOT_FOUND', `${nameUser(name)} does not exist`);
  await awaitUser(call, name, 0);
}

/** The mechanism that this client logs in with comes last, so that a user can finish changing itself. */
function inSafeOrder(call: AdminCall): ScramMechanism[] {
  const isOurs = ({ name }: ScramMechanism): number =>
    Number(name === call.cluster.settings.login?.mechanism);
  return SCRAM_MECHANISMS.toSorted((a, b) => isOurs(a) - isOurs(b));
}

/**
 * Resolves with whether any had an effect. Highwater makes them all at once. Kafka refuses a request that names a
 * user twice, and both refuse one that deletes a missing credential, so then they go one by one.
 */
async function alter(call: AdminCall, name: string, alterations: readonly Alteration[]): Promise<boolean> {
  const read = ({ results: [result] }: ResponseOf<typeof AlterUserScramCredentials>): boolean => {
    const errorCode = result?.errorCode;
    if (errorCode === ErrorCode.RESOURCE_NOT_FOUND || errorCode === ErrorCode.DUPLICATE_RESOURCE)
      return false;
    checkResult(nameUser(name), result);
    return true;
  };
  const send = (body: Alteration): Promise<boolean> =>
    call.rest().change(`Changing user ${show(name)}`, AlterUserScramCredentials, body, read);
  const deletions = alterations.flatMap((alteration) => alteration.deletions);
  const upsertions = alterations.flatMap((alteration) => alteration.upsertions);
  if (await send({ deletions, upsertions })) return true;
  let hasChanged = false;
  for (const alteration of alterations) if (await send(alteration)) hasChanged = true;
  return hasChanged;
}

function awaitUser(call: AdminCall, name: string, credentialCount: number): Promise<void> {
  return call.awaitBrokers(
    DescribeUserScramCredentials,
    { users: [{ name }] },
    (response) => (usersIn(response)[0]?.credentials.length ?? 0) === credentialCount,
  );
}

function usersIn(response: ResponseOf<typeof DescribeUserScramCredentials>): UserDescription[] {
  const { results } = checkResult('Listing users', response);
  const users = results.flatMap(({ user: name, credentialInfos, ...outcome }) => {
    if (outcome.errorCode === ErrorCode.RESOURCE_NOT_FOUND) return [];
    checkResult(nameUser(name), outcome);
    const credentials = SCRAM_MECHANISMS.flatMap(({ name: mechanism, code }) =>
      credentialInfos
        .filter((info) => info.mechanism === code)
        .map(({ iterations }) => ({ mechanism, iterations })),
    );
    return { name, credentials };
  });
  return users.sort((a, b) => (a.name < b.name ? -1 : 1));
}

function nameUser(name: string): string {
  return `User ${JSON.stringify(name)}`;
}
