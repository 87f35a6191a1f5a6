/** CreatePartitions, versions 0 to 3. */
import { CreatePartitions } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { splitByRefusal } from '../security/access.ts';
import type { Services } from '../requests/services.ts';

export function createPartitionsHandler({ controller, replicas, authorizer }: Services): Handler {
  return handler(CreatePartitions, async (request, { peer }) => {
    const access = authorizer.accessOf(peer);
    const { allowed: topics, refused } = splitByRefusal(request.topics, ({ name }) =>
      access.refusal('ALTER', 'TOPIC', name),
    );
    if (topics.length === 0) return { results: refused };
    const result = await controller.forward(CreatePartitions, { ...request, topics }, request.timeoutMs);
    if ('failure' in result)
      return { results: [...topics.map(({ name }) => ({ name, ...result.failure })), ...refused] };
    await replicas.whenOpen();
    return { results: [...result.response.results, ...refused] };
  });
}
