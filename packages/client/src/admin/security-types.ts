export type ScramMechanismName = 'SCRAM-SHA-256' | 'SCRAM-SHA-512';

export interface NewUser {
  readonly name: string;
  /** Salted and hashed by the client. It is never sent. */
  readonly password: string;
  /** Default: both. The user's credential for any other is deleted. */
  readonly mechanisms?: readonly ScramMechanismName[] | undefined;
  /** From 4,096, the default, to 16,384. */
  readonly iterations?: number | undefined;
}

export interface UserDescription {
  readonly name: string;
  readonly credentials: readonly { readonly mechanism: ScramMechanismName; readonly iterations: number }[];
}

/** Highwater has the first three. */
export type AclResourceType =
  'topic' | 'group' | 'cluster' | 'transactional-id' | 'delegation-token' | 'user';

/** The last three are Apache Kafka's only. */
export type AclOperation =
  | 'all'
  | 'read'
  | 'write'
  | 'create'
  | 'delete'
  | 'alter'
  | 'describe'
  | 'cluster-action'
  | 'describe-configs'
  | 'alter-configs'
  | 'idempotent-write'
  | 'create-tokens'
  | 'describe-tokens'
  | 'two-phase-commit';

export interface Acl {
  /** `User:alice`, or `User:*` for everyone. */
  readonly principal: string;
  readonly operation: AclOperation;
  readonly resourceType: AclResourceType;
  /** The literal name `*` stands for all. The cluster's is `kafka-cluster`. */
  readonly resourceName: string;
  readonly patternType: 'literal' | 'prefixed';
  readonly permission: 'allow' | 'deny';
  /** The client's IP address, or `*`. */
  readonly host: string;
}

/** By default it is literal and allows, from any host. The cluster needs no name. */
export type NewAcl = Pick<Acl, 'principal' | 'operation' | 'resourceType'> & Partial<Acl>;

/** What is left out matches anything. What is given must be equal, so `*` finds only the ACLs that say `*`. */
export interface AclFilter extends Partial<Omit<Acl, 'patternType'>> {
  /** `match` finds every ACL that applies to `resourceName`: the literal ones, the wildcard and the prefixes. */
  readonly patternType?: Acl['patternType'] | 'match' | 'any';
}
