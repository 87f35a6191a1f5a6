import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { invalid, request, topicPath } from '../../api/request.ts';
import { countOf } from '../../format.ts';
import { PARTITIONS_PER_PAGE, REPLICAS_INTERVAL_MS } from '../../limits.ts';
import { usePoll } from '../../state/poll.ts';
import { href, navigate, wholeNumber } from '../../state/route.ts';
import { Dialog, Field, Form, textOf } from '../../ui/forms.tsx';
import { Empty, PageHeading } from '../../ui/layout.tsx';
import { Dated, PollStatus } from '../../ui/status.tsx';
import { Browse } from './browse.tsx';
import { LiveTail } from './live-tail.tsx';
import { lookAtReplicas, type WatchedTopic } from './positions.ts';
import { Produce } from './produce.tsx';
import { Replicas } from './replicas.tsx';
import { Settings } from './settings.tsx';

/** Each tab's name, by the last part of its path. */
export const TOPIC_TABS = new Map([
  ['', 'Live'],
  ['records', 'Browse'],
  ['settings', 'Settings'],
]);

interface TopicProps {
  readonly topic: string;
  readonly tab: string;
  readonly query: URLSearchParams;
}

export function TopicPage({ topic, tab, query }: TopicProps): VNode {
  const first = wholeNumber(query, 'first');
  const polled = usePoll<WatchedTopic>(
    (signal, last) => lookAtReplicas(topic, { first, count: PARTITIONS_PER_PAGE }, last, signal),
    { intervalMs: REPLICAS_INTERVAL_MS, key: first },
  );
  const [isDeleting, setDeleting] = useState(false);
  const watched = polled.data;
  return (
    <>
      <PageHeading
        title={topic}
        parent={{ name: 'Topics', href: href(['topics']) }}
        note={watched && countOf(watched.partitionCount, 'partition')}
      >
        {watched && (
          <>
            <nav class="tabs" aria-label="Views of the topic">
              {Array.from(TOPIC_TABS, ([path, name]) => (
                <a
                  key={path}
                  href={href(['topics', topic, path].filter(Boolean))}
                  aria-current={path === tab ? 'page' : undefined}
                >
                  {name}
                </a>
              ))}
            </nav>
            <button onClick={() => setDeleting(true)}>Delete…</button>
          </>
        )}
      </PageHeading>
      {polled.problem?.code === 'topic_not_found' ? (
        <div class="card">
          <Empty title="No such topic">
            It may have been deleted. See <a href={href(['topics'])}>the topics that exist</a>.
          </Empty>
        </div>
      ) : (
        <PollStatus polled={polled} />
      )}
      {watched && tab === '' && (
        <>
          <Dated polled={polled}>
            <Replicas watched={watched} />
          </Dated>
          <div class="live">
            <LiveTail key={watched.id} topic={topic} />
            <Produce topic={topic} />
          </div>
        </>
      )}
      {watched && tab === 'records' && (
        <Browse topic={topic} partitionCount={watched.partitionCount} query={query} />
      )}
      {watched && tab === 'settings' && <Settings topic={topic} />}
      {isDeleting && <DeleteTopic topic={topic} onClose={() => setDeleting(false)} />}
    </>
  );
}

function DeleteTopic({ topic, onClose }: { topic: string; onClose: () => void }): VNode {
  const submit = async (fields: FormData): Promise<void> => {
    if (textOf(fields, 'name').trim() !== topic)
      throw invalid('That is not the name of this topic. Nothing was deleted.');
    await request(topicPath(topic), { method: 'DELETE' });
    navigate(href(['topics']));
  };
  return (
    <Dialog title="Delete topic" onClose={onClose}>
      <Form action="Delete topic" isDangerous submit={submit}>
        <p>
          This deletes <strong>{topic}</strong> and all of its records. It cannot be undone.
        </p>
        <Field label="Type its name to confirm" name="name" required />
      </Form>
    </Dialog>
  );
}
