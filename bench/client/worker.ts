/** The process of one contender. Each line of input orders a run, and is answered with a line of output. */
import { createInterface } from 'node:readline';
import { watchAllocation } from './allocation.ts';
import { contenderName, contenders } from './contenders.ts';
import type { Contender } from './driver.ts';
import { CallRecords } from './records.ts';
import type { RunOrder, RunReport } from './worker-process.ts';

async function run(contender: Contender, order: RunOrder): Promise<RunReport> {
  const { recordsPerCall, callsAtOnce } = contender;
  const callers = Array.from({ length: callsAtOnce }, () => new CallRecords(recordsPerCall));
  const driver = await contender.connect(order);
  let sentCount = 0;
  const call = (caller: CallRecords): Promise<void> => {
    caller.numberFrom(sentCount);
    sentCount += recordsPerCall;
    return driver.send(caller.records);
  };

  // Connections, metadata and the producer id are not part of the measurement.
  await call(new CallRecords(recordsPerCall));
  await driver.flush?.();

  const endAllocation = driver.requestCount && watchAllocation();
  const earlierRequests = driver.requestCount?.() ?? 0;
  const startCpu = process.cpuUsage();
  const startMs = performance.now();
  await Promise.all(
    callers.map(async (caller) => {
      do await call(caller);
      while (performance.now() - startMs < order.durationMs);
    }),
  );
  await driver.flush?.();
  const elapsedMs = performance.now() - startMs;
  const { user, system } = process.cpuUsage(startCpu);
  const report = {
    sentCount,
    timedCount: sentCount - recordsPerCall,
    elapsedMs,
    cpuMs: (user + system) / 1000,
    requestCount: driver.requestCount && driver.requestCount() - earlierRequests,
    allocation: endAllocation?.(),
  };
  await driver.close();
  return report;
}

const contender = contenders[contenderName(process.argv[2])];
// An orderly exit lets --cpu-prof write its file.
process.once('SIGTERM', () => process.exit());
for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line) as RunOrder;
  console.log(`report ${order.topic} ${JSON.stringify(await run(contender, order))}`);
}
