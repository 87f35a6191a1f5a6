import { quote, WILDCARD } from '@highwater/metadata';
import {
  type AlterUserScramCredentials,
  ErrorCode,
  type RequestOf,
  type ResponseInit,
} from '@highwater/protocol';
import {
  CLUSTER_USER,
  credentialOf,
  MAX_ITERATIONS,
  MAX_USER_NAME_BYTES,
  MIN_ITERATIONS,
  SCRAM_MECHANISMS,
  type ScramCredential,
} from '@highwater/transport';
import {
  type Decision,
  GRANTED,
  isRefusal,
  type Refusal,
  refuse,
  type Situation,
} from '../decisions/decision.ts';

type Request = RequestOf<typeof AlterUserScramCredentials>;
type Upsertion = Request['upsertions'][number];
type Edit = Request['deletions'][number] | Upsertion;

/** A further user gets `POLICY_VIOLATION`. */
export const MAX_USERS = 10_000;
/** A longer salt gets `UNACCEPTABLE_CREDENTIAL`. */
export const MAX_SALT_BYTES = 128;

/**
 * All of one user's edits take effect, or none. Kafka refuses a second edit to a user. Here only a second edit to
 * one mechanism is refused, so that both of a user's credentials can be replaced at the same moment.
 */
export function alterUserScramCredentials(
  { cluster: { security } }: Situation,
  { deletions, upsertions }: Request,
): Decision<ResponseInit<typeof AlterUserScramCredentials>> {
  const editsByUser = new Map<string, Edit[]>();
  for (const edit of [...deletions, ...upsertions]) {
    const edits = editsByUser.get(edit.name) ?? [];
    edits.push(edit);
    editsByUser.set(edit.name, edits);
  }
  const users: { name: string; credentials: ScramCredential[] }[] = [];
  let userCount = security.users.size;
  const results = [...editsByUser].map(([name, edits]) => {
    const current = security.users.get(name);
    if (current === undefined && userCount >= MAX_USERS)
      return {
        user: name,
        ...refuse(ErrorCode.POLICY_VIOLATION, `A cluster has at most ${MAX_USERS} users`),
      };
    const credentials = nameRefusal(name) ?? edited(current ?? [], edits);
    if (isRefusal(credentials)) return { user: name, ...credentials };
    if (current === undefined) userCount++;
    users.push({ name, credentials });
    return { user: name, ...GRANTED };
  });
  return { change: users.length > 0 ? { users } : undefined, reply: { results } };
}

function nameRefusal(name: string): Refusal | undefined {
  if (name === '' || Buffer.byteLength(name) > MAX_USER_NAME_BYTES || /\p{Cc}/u.test(name))
    return unacceptable(`A user name has 1 to ${MAX_USER_NAME_BYTES} bytes, and no control characters`);
  return [CLUSTER_USER, WILDCARD].includes(name)
    ? unacceptable(`The name ${quote(name)} is reserved`)
    : undefined;
}

function edited(current: readonly ScramCredential[], edits: readonly Edit[]): ScramCredential[] | Refusal {
  if (new Set(edits.map(({ mechanism }) => mechanism)).size < edits.length)
    return refuse(ErrorCode.DUPLICATE_RESOURCE, "The request alters one of the user's credentials twice");
  const credentials = new Map(current.map((credential) => [credential.mechanism, credential]));
  for (const edit of edits) {
    const mechanism = SCRAM_MECHANISMS.find(({ code }) => code === edit.mechanism);
    if (mechanism === undefined)
      return refuse(
        ErrorCode.UNSUPPORTED_SASL_MECHANISM,
        `There is no SCRAM mechanism with the code ${edit.mechanism}`,
      );
    if ('salt' in edit) {
      const refusal = upsertionRefusal(edit, mechanism.keyBytes);
      if (refusal !== undefined) return refusal;
      credentials.set(mechanism.code, credentialOf(mechanism, edit.saltedPassword, edit));
    } else if (!credentials.delete(mechanism.code)) {
      return refuse(ErrorCode.RESOURCE_NOT_FOUND, `The user has no ${mechanism.name} credential`);
    }
  }
  return [...credentials.values()];
}

function upsertionRefusal(
  { iterations, salt, saltedPassword }: Upsertion,
  keyBytes: number,
): Refusal | undefined {
  if (iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS)
    return unacceptable(
      `A credential takes ${MIN_ITERATIONS} to ${MAX_ITERATIONS} iterations, not ${iterations}`,
    );
  if (salt.length === 0 || salt.length > MAX_SALT_BYTES)
    return unacceptable(`A salt has 1 to ${MAX_SALT_BYTES} bytes`);
  return saltedPassword.length === keyBytes
    ? undefined
    : unacceptable(`The salted password must have ${keyBytes} bytes`);
}

function unacceptable(errorMessage: string): Refusal {
  return refuse(ErrorCode.UNACCEPTABLE_CREDENTIAL, errorMessage);
}
