import { BROKER, CONTROLLER, LOG } from './files.ts';
import { fault, rule } from './mutation.ts';

export const STORAGE = [
  rule(
    'Count what is synced',
    fault(
      'the leader counts what it has not synced',
      ['durability', 'waits for the leader'],
      [BROKER.leadership, 'committableOffset(log.durableEndOffset', 'committableOffset(log.logEndOffset'],
    ),
    fault(
      'a follower vouches for what it has not synced',
      ['durability', 'waits for each follower'],
      [BROKER.applyFetched, 'return log.durableEndOffset < log.logEndOffset', 'return false'],
      [BROKER.fetcher, 'if (log.durableEndOffset < log.logEndOffset)', 'if (false)'],
    ),
    fault(
      "does not sync a new file's name",
      ['durability', 'a power cut of every node loses nothing'],
      [LOG.flusher, 'if (hasNewFiles) await', 'if (false) await'],
    ),
    fault(
      'ignores a failed sync',
      ['durability', 'a leader whose sync fails'],
      [LOG.flusher, '(file) => file.sync()', '(file) => file.sync().catch(() => undefined)'],
    ),
  ),
  rule(
    'One machine syncs',
    fault(
      'trusts copies that share a machine',
      ['one-machine', 'lose nothing with its power'],
      [BROKER.logConfig, '!isFlushExplicit && !isr.some(isElsewhere)', 'false'],
    ),
  ),
  rule(
    'Torn or damaged',
    fault(
      'checks no checksum at start-up',
      ['damage', 'a torn tail is cut'],
      [LOG.segmentIndex, '&& hasValidCrc(buffer, at)', ''],
    ),
    fault(
      'cuts at damage as if it were a torn tail',
      ['damage', 'no healthy one cuts its log to match'],
      [
        BROKER.scrubber,
        'replica.markDamaged(result.damagedOffset)',
        'await log.truncateTo(result.damagedOffset)',
      ],
    ),
    fault(
      'the last complete copy resigns',
      ['damage', 'the last complete copy stays'],
      [CONTROLLER.isr, '!isReadable || hasSoundMember', 'true'],
    ),
  ),
  rule(
    'Drop only what can come back',
    fault(
      "does not heed the leader's check",
      ['consent', 'damaged further on'],
      [BROKER.replica, "isSound = check.kind === 'sound' ||", 'isSound = true ||'],
    ),
  ),
  rule(
    'Damage is never served',
    fault(
      'sends stored bytes unchecked',
      ['damage', 'the rest from the next leader'],
      [LOG.segment, 'if (!this.isTrusted(start, end)) return false;', 'return true;'],
    ),
  ),
  rule(
    'Damage never spreads',
    fault(
      'a follower checks no checksum',
      ['damage', 'a flipped bit in a record'],
      [LOG.appendRules, '|| !hasValidCrc(recordSet, at)', ''],
    ),
    fault(
      'a follower takes a gap in the offsets',
      ['damage', 'a base offset that is too high'],
      [LOG.appendRules, 'baseOffset(recordSet, at) > nextOffset ||', ''],
    ),
    fault(
      'a follower takes several epochs at once',
      ['damage', 'a lower epoch that could be true'],
      [BROKER.applyFetched, 'batches = ofFirstEpoch(records)', 'batches = records'],
    ),
    fault(
      'a follower commits a batch whose epoch is not yet checked',
      ['damage', 'a higher epoch that could be true'],
      [BROKER.applyFetched, 'Math.min(highWatermark, log.logEndOffset)', 'highWatermark'],
    ),
  ),
  rule(
    'Bad disks step aside',
    fault(
      'a failed replica is not reported',
      ['damage', 'short of file descriptors'],
      [BROKER.reports, 'if (replica.needsFencing)', 'if (replica.needsFencing && replica.isDamaged)'],
    ),
    fault(
      'trusts a disk again after an I/O error',
      ['damage', 'a follower whose disk fails'],
      [BROKER.replica, 'PASSING_ERRORS.includes(code)', 'true'],
    ),
  ),
  rule(
    'Full disks step aside',
    fault(
      'keeps a full broker in the ISR',
      ['full-disk', 'is routed around at once'],
      [CONTROLLER.fullDisks, 'fullIds.length === 0', 'true'],
    ),
  ),
  rule(
    'Add, catch up, remove',
    fault(
      'drops the old replica before the new one has caught up',
      ['durability', 'while the new replica is empty'],
      [CONTROLLER.nextPartition, 'addingReplicas.every((id) => isr.includes(id)) &&', ''],
    ),
  ),
  rule(
    'Topics by id',
    fault(
      'knows a folder by its name',
      ['durability', 'missed a deletion'],
      [BROKER.folders, '-${index}.${topicId}`', '-${index}`'],
      [BROKER.folders, 'cluster.deletedTopicIds.has(topicId) ||', ''],
    ),
  ),
  rule(
    'Delete only what is committed',
    fault(
      'retention ignores the high watermark',
      ['durability', 'retention leaves expired segments'],
      [LOG.retention, 'endOffset > state.highWatermark ||', ''],
    ),
    fault(
      'DeleteRecords ignores the high watermark',
      ['durability', 'DeleteRecords refuses'],
      [BROKER.deleteRecords, 'offset > log.highWatermark', 'offset > log.logEndOffset'],
      [LOG.diskLog, 'if (offset > this.highWatermark) {', 'if (false) {'],
      [LOG.diskLog, 'Math.min(offset, this.highWatermark)', 'offset'],
    ),
    fault(
      'a follower starts again at 0',
      ['durability', 'away past retention'],
      [BROKER.applyFetched, 'log.resetTo(logStartOffset)', 'log.resetTo(0)'],
    ),
  ),
].flat();
