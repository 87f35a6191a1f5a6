import { BROKER, CONTROLLER, UNIT_TESTS } from './files.ts';
import { type Edit, fault, rule } from './mutation.ts';

const TRUSTS_A_CRASH: Edit = [CONTROLLER.membership, 'cleanShutdownEpoch === previous.brokerEpoch', 'true'];

export const ELECTIONS = [
  rule(
    'Complete leaders only',
    fault(
      'elects uncleanly without being asked',
      ['elections', 'a partition stays offline'],
      [CONTROLLER.elections, 'acceptsLoss = allowsUnclean(cluster, partition)', 'acceptsLoss = true'],
    ),
    fault(
      "ignores the assignment's order",
      ['elections', 'the next member in the assignment'],
      [CONTROLLER.nextPartition, 'leader ?? isr[0]', 'leader ?? isr.toSorted()[0]'],
    ),
    fault(
      'keeps the leader epoch',
      ['elections', 'the next member in the assignment'],
      [CONTROLLER.nextPartition, 'next.leader !== current.leader ||', ''],
    ),
    fault(
      'still trusts the others after an unclean election',
      ['elections', 'an unclean election is opt-in'],
      [CONTROLLER.nextPartition, 'eligible === undefined && heir !== undefined', 'false'],
    ),
  ),
  rule(
    'New process, new epoch',
    fault(
      "takes up its predecessor's roles",
      ['elections', 'back from a power cut within its session'],
      [BROKER.node, 'mayServe: () => membership.registration !== undefined', 'mayServe: () => true'],
    ),
    fault(
      'lets a second process take a running id',
      ['elections', 'the id of a running one'],
      [CONTROLLER.membership, '!hasSameDisk || sessions.of(previous).peer !== undefined', 'false'],
    ),
    fault(
      'unfences a broker that is behind on the metadata',
      [UNIT_TESTS.membership, 'stays fenced until it has caught up'],
      [CONTROLLER.membership, '? !isCaughtUp ||', '? heartbeat === undefined ||'],
    ),
    fault(
      "registers another cluster's broker",
      [UNIT_TESTS.membership, 'a foreign cluster id is refused'],
      [CONTROLLER.membership, 'clusterId !== cluster.clusterId', 'false'],
    ),
  ),
  rule(
    'Eligible replicas',
    fault(
      'keeps none',
      ['elections', 'the last replica standing loses power'],
      [CONTROLLER.nextPartition, 'elr = isBelowMin ? elr.filter', 'elr = false ? elr.filter'],
    ),
    fault(
      'keeps them once the ISR has recovered',
      ['elections', 'stops being eligible'],
      [
        CONTROLLER.nextPartition,
        'elr = isBelowMin ? elr.filter',
        'elr = isBelowMin || current.elr.length > 0 ? elr.filter',
      ],
    ),
    fault(
      'keeps them when the minimum changes',
      [UNIT_TESTS.elections, 'forgotten when min.insync.replicas changes'],
      [CONTROLLER.nextPartition, 'wish.clearsElr === true', 'false'],
    ),
  ),
  rule(
    'Clean-shutdown marker',
    fault('trusts a broker that crashed', ['elections', 'one that lost power does not'], TRUSTS_A_CRASH),
    fault(
      'writes the marker before it syncs',
      ['elections', 'while it was syncing its logs'],
      [
        BROKER.storage,
        'await logs.close();',
        'await folder.set(CLEAN_SHUTDOWN, String(brokerEpoch)); await logs.close();',
      ],
    ),
    fault(
      'trusts a new disk',
      ['elections', 'nor one with a new disk'],
      [CONTROLLER.membership, 'if (!hasSameDisk) {', 'if (!hasSameDisk) return {}; if (false) {'],
    ),
    fault(
      'does not report a missing folder',
      ['elections', 'folder is gone'],
      [BROKER.lostReplicas, 'log.recovery.created ||', ''],
    ),
  ),
  rule(
    'Longest log last',
    fault(
      'does not wait for every candidate',
      ['elections', 'in whatever order they return'],
      [CONTROLLER.elections, '.every((end) => end !== undefined', '.some((end) => end !== undefined'],
    ),
    fault(
      'ignores the lengths',
      ['elections', 'in whatever order they return'],
      [CONTROLLER.elections, '|| b.offset - a.offset', ''],
    ),
    fault(
      'ignores the epochs',
      ['elections', 'a later epoch outranks'],
      [CONTROLLER.elections, 'b.lastBatchEpoch - a.lastBatchEpoch ||', ''],
    ),
  ),
  rule(
    'Empty folders never lead',
    fault(
      'takes a new folder for one that crashed',
      ['consent', 'a lone replica on a new disk'],
      [CONTROLLER.membership, 'if (!hasSameDisk) {', 'if (false) {'],
      [CONTROLLER.elections, 'partition.hasRecords && best.offset === 0', 'false'],
    ),
    fault(
      'elects a log that has lost its newest segment',
      ['consent', 'whose newest segment is gone'],
      [CONTROLLER.nextPartition, "incomplete?.cause === 'lost'", 'false'],
    ),
  ),
  rule(
    'Committed records stay',
    fault(
      'a follower drops them to match its leader',
      ['consent', 'one that comes too late'],
      [BROKER.applyFetched, 'else if (replica.mayDropCommitted)', 'else if (true)'],
    ),
    fault(
      'elects a log that ends before a known commit',
      ['consent', 'knows of commits past the longest log'],
      [CONTROLLER.elections, 'ahead ?? best', 'best'],
    ),
  ),
  rule(
    'Stuck brokers are fenced',
    fault(
      'ignores a disk that hangs',
      ['sick-parts', 'while no metadata changes'],
      [CONTROLLER.sessions, 'heartbeat?.diskStalledForMs ?? 0', '0'],
    ),
  ),
  rule(
    'Unreachable leaders are replaced',
    fault(
      'keeps a leader that no follower reaches',
      ['sick-parts', 'Unreachable leaders are replaced'],
      [CONTROLLER.reachability, 'suspectIds.size === 0', 'true'],
    ),
  ),
  rule(
    'Cut-off leaders fall silent',
    fault(
      'goes on answering',
      ['sick-parts', 'replaced unawares'],
      [BROKER.leadership, '!contact.isMetadataCurrent &&', 'false &&'],
    ),
  ),
  rule(
    'Hand over first',
    fault(
      'just stops',
      ['elections', 'a rolling restart never waits'],
      [BROKER.node, 'await membership.handOver();', ''],
    ),
  ),
  rule(
    'Preferred leader',
    fault(
      'never gives leadership back',
      ['elections', 'leadership returns to the first replica'],
      [CONTROLLER.elections, '? { preferredLeader: first }', '? {}'],
    ),
  ),
].flat();
