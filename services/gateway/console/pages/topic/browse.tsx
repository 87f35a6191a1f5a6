/** Pages through stored records. The URL holds the start and the page, so Back is the page before. */
import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { curlHello } from '../../api/request.ts';
import { countOf, formatTime } from '../../format.ts';
import { PAGE_BYTES, ROWS_PER_PAGE } from '../../limits.ts';
import { type NewestPage, readNewest } from '../../records/newest.ts';
import { readRecords } from '../../records/shown-record.ts';
import { usePoll } from '../../state/poll.ts';
import { href, hrefWith, navigate } from '../../state/route.ts';
import { Field, Labelled, numberOf, textOf } from '../../ui/forms.tsx';
import { Card, Empty, PageLink } from '../../ui/layout.tsx';
import { RecordTable } from '../../ui/records.tsx';
import { Notice, PollStatus } from '../../ui/status.tsx';

const STARTS = { latest: 'Latest', earliest: 'Earliest', time: 'A time', offset: 'An offset' };

interface Start {
  readonly from: string;
  readonly partition: number | undefined;
  readonly offset: number | undefined;
  /** ISO 8601. */
  readonly time: string | undefined;
}

interface BrowseProps {
  readonly topic: string;
  readonly partitionCount: number;
  readonly query: URLSearchParams;
}

function startOf(query: URLSearchParams): Start {
  const number = (name: string): number | undefined =>
    query.has(name) ? Number(query.get(name)) : undefined;
  const from = query.get('from') ?? '';
  return {
    from: Object.hasOwn(STARTS, from) ? from : 'latest',
    partition: number('partition'),
    offset: number('offset'),
    time: query.get('time') ?? undefined,
  };
}

async function readPage(
  topic: string,
  start: Start,
  page: string | undefined,
  signal: AbortSignal,
): Promise<NewestPage> {
  const { from, partition, offset, time } = start;
  if (from === 'latest') return readNewest(topic, { partition, before: page }, signal);
  const position =
    from === 'offset' ? { partition, offset } : { partition, from: from === 'time' ? time : from };
  const limits = { limit: ROWS_PER_PAGE, maxBytes: PAGE_BYTES };
  const { records, cursor } = await readRecords(
    topic,
    { ...(page === undefined ? position : { cursor: page }), ...limits },
    signal,
  );
  return { records, next: records.length > 0 ? cursor : undefined, missingCount: 0 };
}

export function Browse({ topic, partitionCount, query }: BrowseProps): VNode {
  const start = startOf(query);
  const page = query.get('page') ?? undefined;
  const [askedCount, setAskedCount] = useState(0);
  const polled = usePoll((signal) => readPage(topic, start, page, signal), {
    key: `${askedCount} ${query.toString()}`,
  });
  const { records, next, missingCount = 0 } = polled.data ?? {};
  const show = (wanted: Start): void => {
    const to = href(['topics', topic, 'records'], { ...wanted });
    if (to === location.hash) setAskedCount(askedCount + 1);
    else navigate(to);
  };
  const pager = (
    <nav class="actions" aria-label="Pages of records">
      <PageLink to={page && hrefWith({ page: undefined })}>First page</PageLink>
      <PageLink to={next && hrefWith({ page: next })}>{start.from === 'latest' ? 'Older' : 'Newer'}</PageLink>
    </nav>
  );
  return (
    <Card title="Browse" aside={pager}>
      <StartForm start={start} partitionCount={partitionCount} show={show} />
      <PollStatus polled={polled} />
      {missingCount > 0 && (
        <Notice tone="warn">Left out for want of a leader: {countOf(missingCount, 'partition')}.</Notice>
      )}
      {records && records.length > 0 && <RecordTable topic={topic} records={records} />}
      {records?.length === 0 &&
        (next === undefined ? (
          <Empty title={page ? 'No more records' : 'No records here'} command={curlHello(topic)}>
            To store one:
          </Empty>
        ) : (
          <Empty title="No records at these offsets">
            Compaction has removed them. Older ones may be left.
          </Empty>
        ))}
    </Card>
  );
}

function draftOf({ from, partition, offset, time }: Start): Record<keyof Start, string> {
  const timeMs = Date.parse(time ?? '');
  return {
    from,
    partition: String(partition ?? ''),
    offset: String(offset ?? ''),
    time: Number.isNaN(timeMs) ? '' : formatTime(timeMs).replace(' ', 'T').slice(0, -'.000'.length),
  };
}

function StartForm(props: { start: Start; partitionCount: number; show: (start: Start) => void }): VNode {
  const form = useRef<HTMLFormElement>(null);
  const draft = draftOf(props.start);
  const [from, setFrom] = useState(draft.from);
  // Only a change of the URL, as by Back, overwrites what is typed.
  useLayoutEffect(() => {
    setFrom(draft.from);
    for (const input of form.current?.querySelectorAll('input') ?? [])
      input.value = draft[input.name as keyof Start];
  }, Object.values(draft));

  const submit = (fields: FormData): void => {
    props.show({
      from,
      partition: numberOf(fields, 'partition'),
      offset: from === 'offset' ? numberOf(fields, 'offset') : undefined,
      time: from === 'time' ? new Date(textOf(fields, 'time')).toISOString() : undefined,
    });
  };
  const choice = (id: string): VNode => (
    <select id={id} value={from} onChange={(event) => setFrom(event.currentTarget.value)}>
      {Object.entries(STARTS).map(([value, name]) => (
        <option key={value} value={value}>
          {name}
        </option>
      ))}
    </select>
  );
  const isAtOffset = from === 'offset';
  return (
    <form
      ref={form}
      class="toolbar"
      onSubmit={(event) => {
        event.preventDefault();
        submit(new FormData(event.currentTarget));
      }}
    >
      <Labelled label="Start from" control={choice} />
      <Field
        label="Partition"
        name="partition"
        type="number"
        min={0}
        max={props.partitionCount - 1}
        placeholder={isAtOffset ? '' : 'All'}
        required={isAtOffset}
      />
      <div hidden={!isAtOffset}>
        <Field label="Offset" name="offset" type="number" min={0} required disabled={!isAtOffset} />
      </div>
      <div hidden={from !== 'time'}>
        <Field
          label="Local time"
          name="time"
          type="datetime-local"
          step={1}
          max="9999-12-31T23:59:59"
          required
          disabled={from !== 'time'}
        />
      </div>
      <button class="primary">Show</button>
    </form>
  );
}
