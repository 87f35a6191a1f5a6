export { type Anomaly, type AnomalyType, describeAnomalies } from './anomalies.ts';
export { checkHistory, type Verdict } from './check.ts';
export { History, type ReadRecord, type SendOutcome, type TransactionOutcome } from './history.ts';
