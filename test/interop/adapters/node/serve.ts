import { createInterface } from 'node:readline';
import type { Commands, Output } from '../../protocol.ts';

type Handlers = { [Name in keyof Commands]?: (options: Commands[Name]) => unknown };

export const bootstrap = process.argv.at(-1) ?? '';

export function emit(output: Output): void {
  process.stdout.write(`${JSON.stringify(output)}\n`);
}

export async function serve(handlers: Handlers): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    const request = JSON.parse(line) as { command: keyof Handlers };
    try {
      const handle = handlers[request.command];
      if (!handle) throw new Error(`Unknown command: ${request.command}`);
      emit({ event: 'done', result: await handle(request as never) });
    } catch (error) {
      emit({ event: 'failed', error: String(error) });
    }
  }
}
