/** One stack serves all the suites, in this order: the first needs it new, and the last leaves it crowded. */
import { afterAll, beforeAll, beforeEach, describe } from 'vitest';
import { clients } from './suites/clients.ts';
import { demo } from './suites/demo.ts';
import { failures } from './suites/failures.ts';
import { firstBoot } from './suites/first-boot.ts';
import { lag } from './suites/lag.ts';
import { security } from './suites/security.ts';
import { Stack } from './stack.ts';

const stack = new Stack();
beforeAll(() => stack.start());
afterAll(() => stack.remove());
beforeEach(async ({ onTestFailed }) => {
  onTestFailed(async () => console.log(await stack.compose('logs --no-color --tail 25')));
  await stack.heal();
});

describe('on first boot', () => firstBoot(stack));
describe('clients', () => clients(stack));
describe('under the demo load', () => demo(stack));
describe('failures', () => failures(stack));
describe('security', () => security(stack));
describe('the metrics service', lag);
