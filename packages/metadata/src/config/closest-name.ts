const MAX_COMPARED_CHARS = 64;
/** The share of letter pairs that two names must have in common for one to be offered for the other. */
const MIN_LIKENESS = 0.3;

type Named = readonly { readonly name: string }[];

/** For each list of settings, the names in which a pair of letters occurs. A request can hold thousands of unknown names. */
const namesByPair = new WeakMap<Named, Map<string, string[]>>();

/** Words to put after a refused name, which offer the known one that shares the most pairs of letters with it. */
export function closestHint(name: string, known: Named): string {
  const index = namesByPair.get(known) ?? indexPairs(known);
  const sharedCounts = new Map<string, number>();
  for (const pair of pairsOf(name)) {
    for (const candidate of index.get(pair) ?? [])
      sharedCounts.set(candidate, (sharedCounts.get(candidate) ?? 0) + 1);
  }
  let best = { hint: '', likeness: MIN_LIKENESS };
  for (const [candidate, count] of sharedCounts) {
    const likeness = (2 * count) / (name.length + candidate.length);
    if (likeness > best.likeness) best = { hint: ` (the closest is ${candidate})`, likeness };
  }
  return best.hint;
}

function indexPairs(known: Named): Map<string, string[]> {
  const index = new Map<string, string[]>();
  for (const { name } of known)
    for (const pair of pairsOf(name)) index.set(pair, [...(index.get(pair) ?? []), name]);
  namesByPair.set(known, index);
  return index;
}

/** Case and separators are evened out, so that RETENTION_MS finds retention.ms. */
function pairsOf(name: string): Set<string> {
  const plain = `.${name.slice(0, MAX_COMPARED_CHARS).toLowerCase().replace(/[_-]/g, '.')}.`;
  return new Set(Array.from({ length: plain.length - 1 }, (_, at) => plain.slice(at, at + 2)));
}
