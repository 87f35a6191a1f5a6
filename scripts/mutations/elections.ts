import { type Edit, fault, rule, UNIT_TESTS } from './mutation.ts';

const TRUSTS_A_CRASH: Edit = ['registerBroker', 'cleanShutdownEpoch === previous.brokerEpoch', 'true'];

export const ELECTIONS = [
  rule(
    'Complete leaders only',
    fault(
      'elects uncleanly without being asked',
      ['elections', 'a partition stays offline'],
      ['reviewLeaderless', 'allowsUnclean(cluster, partition)', 'true'],
    ),
    fault(
      "ignores the assignment's order",
      ['elections', 'the next member in the assignment'],
      ['nextPartition', 'leader ?? isr[0]', 'leader ?? isr.toSorted()[0]'],
    ),
    fault(
      'keeps the leader epoch',
      ['elections', 'the next member in the assignment'],
      ['withEpochs', 'next.leader !== current.leader', 'false'],
    ),
    fault(
      'still trusts the others after an unclean election',
      ['elections', 'an unclean election is opt-in'],
      ['nextPartition', 'eligible === undefined && heir !== undefined', 'false'],
    ),
  ),
  rule(
    'New process, new epoch',
    fault(
      "takes up its predecessor's roles",
      ['elections', 'back from a power cut within its session'],
      ['BrokerNode', 'membership.registration !== undefined', 'true'],
    ),
    fault(
      'lets a second process take a running id',
      ['elections', 'the id of a running one'],
      ['registerBroker', '!hasSameDisk || sessions.of(previous).peer !== undefined', 'false'],
    ),
    fault(
      'unfences a broker that is behind on the metadata',
      [UNIT_TESTS.membership, 'stays fenced until it has caught up'],
      ['reviewFencing', '!isCaughtUp', 'heartbeat === undefined'],
    ),
    fault(
      "registers another cluster's broker",
      [UNIT_TESTS.membership, 'a foreign cluster id is refused'],
      ['registerBroker', 'clusterId !== cluster.clusterId', 'false'],
    ),
  ),
  rule(
    'Eligible replicas',
    fault(
      'keeps none',
      ['elections', 'the last replica standing loses power'],
      ['nextPartition', 'elr = isBelowMin ? $_ : []', 'elr = []'],
    ),
    fault(
      'keeps them once the ISR has recovered',
      ['elections', 'stops being eligible'],
      [
        'nextPartition',
        'elr = isBelowMin ? $_ : []',
        'elr = isBelowMin || current.elr.length > 0 ? elr.filter((id) => !isr.includes(id)) : []',
      ],
    ),
    fault(
      'keeps them when the minimum changes',
      [UNIT_TESTS.elections, 'forgotten when min.insync.replicas changes'],
      ['nextPartition', 'wish.clearsElr === true', 'false'],
    ),
  ),
  rule(
    'Clean-shutdown marker',
    fault('trusts a broker that crashed', ['elections', 'one that lost power does not'], TRUSTS_A_CRASH),
    fault(
      'writes the marker before it syncs',
      ['elections', 'while it was syncing its logs'],
      ['openStorage', 'await logs.close();', 'await folder.set(CLEAN_SHUTDOWN, String(brokerEpoch)); $&'],
    ),
    fault(
      'trusts a new disk',
      ['elections', 'nor one with a new disk'],
      ['registerBroker', 'if (!hasSameDisk) $_;', 'if (!hasSameDisk) return {};'],
    ),
    fault(
      'does not report a missing folder',
      ['elections', 'folder is gone'],
      ['LostReplicas', 'log.recovery.created', 'false'],
    ),
  ),
  rule(
    'Longest log last',
    fault(
      'does not wait for every candidate',
      ['elections', 'in whatever order they return'],
      ['haveCandidatesReported', '[...ends.values()].every', '[...ends.values()].some'],
    ),
    fault(
      'ignores the lengths',
      ['elections', 'in whatever order they return'],
      ['longestLog', 'b.offset - a.offset', 'false'],
    ),
    fault(
      'ignores the epochs',
      ['elections', 'a later epoch outranks'],
      ['longestLog', 'b.lastBatchEpoch - a.lastBatchEpoch', 'false'],
    ),
  ),
  rule(
    'Empty folders never lead',
    fault(
      'takes a new folder for one that crashed',
      ['consent', 'a lone replica on a new disk'],
      ['registerBroker', 'if (!hasSameDisk) $_;', ''],
      ['lastKnownWinner', 'hasRecords && best.offset === 0', 'false'],
    ),
    fault(
      'elects a log that has lost its newest segment',
      ['consent', 'whose newest segment is gone'],
      ['lastResorts', "incomplete?.cause === 'lost'", 'false'],
    ),
  ),
  rule(
    'Committed records stay',
    fault(
      'a follower drops them to match its leader',
      ['consent', 'one that comes too late'],
      ['applyFetched', 'replica.mayDropCommitted', 'true'],
    ),
    fault(
      'elects a log that ends before a known commit',
      ['consent', 'knows of commits past the longest log'],
      ['lastKnownWinner', 'ahead ?? best', 'best'],
    ),
  ),
  rule(
    'Stuck brokers are fenced',
    fault(
      'ignores a disk that hangs',
      ['sick-parts', 'while no metadata changes'],
      ['Sessions', 'heartbeat?.diskStalledForMs ?? 0', '0'],
    ),
  ),
  rule(
    'Unreachable leaders are replaced',
    fault(
      'keeps a leader that no follower reaches',
      ['sick-parts', 'Unreachable leaders are replaced'],
      ['reviewUnreachableLeaders', 'suspectIds.size === 0', 'true'],
    ),
  ),
  rule(
    'Cut-off leaders fall silent',
    fault(
      'goes on answering',
      ['sick-parts', 'replaced unawares'],
      ['Leadership', '!contact.isMetadataCurrent', 'false'],
    ),
  ),
  rule(
    'Hand over first',
    fault(
      'just stops',
      ['elections', 'a rolling restart never waits'],
      ['BrokerNode', 'await membership.handOver();', ''],
    ),
  ),
  rule(
    'Preferred leader',
    fault(
      'never gives leadership back',
      ['elections', 'leadership returns to the first replica'],
      ['electPreferredLeaders', '{ preferredLeader: first }', '{}'],
    ),
  ),
].flat();
