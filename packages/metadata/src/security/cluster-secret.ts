import type { Random } from '@highwater/runtime/core';
import {
  CLUSTER_USER,
  Login,
  newCredential,
  newSalt,
  SCRAM_SHA_256,
  type ScramCredential,
} from '@highwater/transport';

/**
 * What a cluster's nodes know each other by. They log in with SCRAM, so the secret never travels, and the
 * side that is called has to prove that it knows the secret too.
 */
export interface ClusterSecret {
  readonly login: Login;
  /** What a node accepts for `CLUSTER_USER`. */
  readonly credentials: readonly ScramCredential[];
}

/** A node logs in with the first and accepts them all, so the secret can be replaced one node at a time. */
export async function prepareClusterSecret(
  secrets: readonly [string, ...string[]],
  random: Random,
): Promise<ClusterSecret> {
  const salt = newSalt(random);
  return {
    login: new Login({ mechanism: SCRAM_SHA_256.name, username: CLUSTER_USER, password: secrets[0] }, random),
    credentials: await Promise.all(secrets.map((secret) => newCredential(SCRAM_SHA_256, secret, salt))),
  };
}
