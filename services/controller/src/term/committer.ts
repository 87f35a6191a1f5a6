import { type ChangeInit, isHistoryLong, makeEntry, type MetadataCopy } from '@highwater/metadata';
import type { Writer } from '../store/metadata-store.ts';
import type { Lease } from './lease.ts';

/**
 * Commits one term's changes, one at a time: to the store, then to the controller's own disk, and only then
 * to the state that decisions read. So no decision ever rests on a change that could still fail.
 */
export class Committer {
  readonly #lease: Lease;
  readonly #writer: Writer;
  readonly #copy: MetadataCopy;
  #entryCount = 0;
  #entryBytes = 0;

  /** The store must hold a snapshot of `copy`, and nothing after it. */
  constructor(lease: Lease, term: number, copy: MetadataCopy) {
    this.#lease = lease;
    this.#writer = { holder: lease.holder, term };
    this.#copy = copy;
  }

  /** Returns false if the lease has ended. The change may then be in the store or not, and nobody was told. */
  async commit(change: ChangeInit): Promise<boolean> {
    const copy = this.#copy;
    const entry = makeEntry(copy.position, this.#writer.term, {
      featureLevel: copy.cluster.featureLevel,
      ...change,
    });
    const clusterId = copy.cluster.clusterId ?? '';
    if (!(await this.#lease.use((store) => store.append(this.#writer, clusterId, entry)))) return false;
    if (!(await copy.append([entry])))
      throw new Error(`Version ${entry.position.version} does not follow the copy`);
    this.#entryCount++;
    this.#entryBytes += entry.bytes.length;
    if (isHistoryLong(this.#entryCount, this.#entryBytes)) {
      this.#entryCount = this.#entryBytes = 0;
      await this.#lease.use((store) => store.replace(this.#writer, copy.position, copy.snapshot()));
    }
    return true;
  }
}
