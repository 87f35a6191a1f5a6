import { wire } from '@highwater/protocol';
import { positionFields } from './item.ts';

export const summaryFields = {
  clusterId: wire.string.nullable(),
  isBlank: wire.bool,
  isAuthenticationOn: wire.bool,
  position: wire.struct(positionFields),
};

/** What the holder of a copy of the metadata tells others about it. */
export type Summary = Readonly<wire.Decoded<typeof summaryFields>>;

/** Two different clusters that both hold data. Neither gives way. */
export function isForeign(a: Summary, b: Summary): boolean {
  return a.clusterId !== b.clusterId && !a.isBlank && !b.isBlank;
}

/**
 * Whether `a` is the better copy: the later term, then the later version. Of two clusters, a blank one gives way
 * to one with data, and an open blank one to any with authentication.
 */
export function outranks(a: Summary, b: Summary): boolean {
  if (a.clusterId !== b.clusterId)
    return b.isBlank && (!a.isBlank || (a.isAuthenticationOn && !b.isAuthenticationOn));
  const { term, version } = a.position;
  return term === b.position.term ? version > b.position.version : term > b.position.term;
}
