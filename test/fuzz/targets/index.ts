import type { Target } from '../target.ts';
import { batches } from './batches.ts';
import { json, produceBodies } from './json.ts';
import { messages } from './messages.ts';
import { recovery } from './recovery.ts';
import { saslTokens } from './sasl.ts';
import { groupRecords, metadataItems } from './stored-records.ts';
import { cursors, receipts } from './tokens.ts';

export const targets: Record<string, Target> = {
  requests: () => messages('request'),
  responses: () => messages('response'),
  sasl: saslTokens,
  batches,
  recovery,
  metadata: metadataItems,
  'group-records': groupRecords,
  cursors,
  receipts,
  json,
  'produce-bodies': produceBodies,
};
