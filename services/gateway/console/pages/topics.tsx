import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { curlHello, request } from '../api/request.ts';
import { currentLogin } from '../api/session.ts';
import type { ListedTopic } from '../api/types.ts';
import { countOf } from '../format.ts';
import { LIST_INTERVAL_MS } from '../limits.ts';
import { useGet } from '../state/poll.ts';
import { href, navigate, replace } from '../state/route.ts';
import { Dialog, Field, Form, numberOf, pairsOf, TextArea, textOf } from '../ui/forms.tsx';
import { Empty, NumberCell, PagedTable, PageHeading } from '../ui/layout.tsx';
import { Dated, PollStatus, TroubleBadge } from '../ui/status.tsx';

export function TopicsPage({ query }: { readonly query: URLSearchParams }): VNode {
  const polled = useGet<{ topics: ListedTopic[] }>('v1/topics', LIST_INTERVAL_MS);
  const [isCreating, setCreating] = useState(false);
  const topics = polled.data?.topics;
  return (
    <>
      <PageHeading title="Topics" note={topics && countOf(topics.length, 'topic')}>
        <button class="primary" onClick={() => setCreating(true)}>
          New topic
        </button>
      </PageHeading>
      <PollStatus polled={polled} />
      {topics && (
        <Dated polled={polled}>
          <div class="card">
            {topics.length > 0 ? (
              <TopicList topics={topics} filter={query.get('filter') ?? ''} />
            ) : (
              <NoTopics />
            )}
          </div>
        </Dated>
      )}
      {isCreating && <NewTopic onClose={() => setCreating(false)} />}
    </>
  );
}

function NoTopics(): VNode {
  return (
    <Empty title={currentLogin() ? 'No topics that you may describe' : 'No topics yet'} command={curlHello()}>
      Create one with New topic, or store a record, which creates its topic:
    </Empty>
  );
}

function TopicList({ topics, filter }: { topics: readonly ListedTopic[]; filter: string }): VNode {
  const matching = topics.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  const row = (topic: ListedTopic): VNode => (
    <tr key={topic.name}>
      <th scope="row">
        <a href={href(['topics', topic.name])}>{topic.name}</a>
      </th>
      <td>
        <TroubleBadge counts={topic} />
      </td>
      <NumberCell value={topic.partitionCount} />
      <NumberCell value={topic.replicationFactor} />
    </tr>
  );
  return (
    <>
      <div class="toolbar">
        <Field
          label="Filter by name"
          type="search"
          value={filter}
          onInput={(event) => replace(href(['topics'], { filter: event.currentTarget.value }))}
        />
      </div>
      {matching.length === 0 ? (
        <Empty title="No topic matches the filter" />
      ) : (
        <PagedTable
          label="Topics"
          columns={['Topic', 'State', '#Partitions', '#Replicas']}
          items={matching}
          row={row}
        />
      )}
    </>
  );
}

function NewTopic({ onClose }: { readonly onClose: () => void }): VNode {
  return (
    <Dialog title="New topic" onClose={onClose}>
      <Form action="Create" submit={createTopic}>
        <Field label="Name" name="name" required />
        <div class="side-by-side">
          <Field label="Partitions" name="partitions" type="number" min={1} placeholder="Default" />
          <Field label="Replicas" name="replicas" type="number" min={1} placeholder="Default" />
        </div>
        <TextArea label="Settings, one a line" name="config" rows={3} placeholder="retention.ms=86400000" />
      </Form>
    </Dialog>
  );
}

async function createTopic(fields: FormData): Promise<void> {
  const name = textOf(fields, 'name').trim();
  const config = Object.fromEntries(pairsOf(fields, 'config'));
  const body = JSON.stringify({
    name,
    partitions: numberOf(fields, 'partitions'),
    replicationFactor: numberOf(fields, 'replicas'),
    config,
  });
  await request('v1/topics', { method: 'POST', body });
  navigate(href(['topics', name]));
}
