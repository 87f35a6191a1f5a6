import type { RefObject, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { curlHello } from '../../api/request.ts';
import { formatClock } from '../../format.ts';
import { TAIL_PAUSE_MS } from '../../limits.ts';
import { advanceTail, type Tail } from '../../records/tail.ts';
import { usePoll } from '../../state/poll.ts';
import { Card, Empty } from '../../ui/layout.tsx';
import { RecordTable } from '../../ui/records.tsx';
import { Badge, PollStatus } from '../../ui/status.tsx';

export function LiveTail({ topic }: { readonly topic: string }): VNode {
  const polled = usePoll<Tail>((signal, last) => advanceTail(topic, last, signal), {
    intervalMs: TAIL_PAUSE_MS,
    isLongPoll: true,
  });
  const list = useRef<HTMLDivElement>(null);
  const isInUse = useIsInUse(list);
  const [isPaused, setPaused] = useState(false);
  // New rows would push out the one that has the focus or the selection.
  const shown = useRef(polled.data);
  if (!(isPaused || isInUse) || shown.current === undefined || polled.data === undefined)
    shown.current = polled.data;
  const tail = shown.current;

  const state = isPaused
    ? 'Paused'
    : isInUse
      ? 'Held while you are in the list'
      : polled.problem || tail?.cursor === undefined
        ? 'Interrupted'
        : 'Following';
  const controls = tail && (
    <div class="actions">
      <Badge tone={state === 'Following' ? 'good' : 'plain'}>{state}</Badge>
      <button onClick={() => setPaused(!isPaused)}>{isPaused ? 'Resume' : 'Pause'}</button>
    </div>
  );
  return (
    <Card title="Tail" aside={controls}>
      <PollStatus polled={polled} />
      <div ref={list} class="tail">
        {tail && tail.rows.length > 0 && <RecordTable topic={topic} records={tail.rows} />}
      </div>
      {tail?.rows.length === 0 && (
        <Empty title="Waiting for records" command={curlHello(topic)}>
          Produce one with the form, or from a shell:
        </Empty>
      )}
      {tail?.skippedAtMs !== undefined && (
        <p class="footnote muted">
          Records came faster than the tail reads, so it skipped to the end at {formatClock(tail.skippedAtMs)}
          .
        </p>
      )}
    </Card>
  );
}

/** Whether the focus or selected text is inside the element. */
function useIsInUse(element: RefObject<HTMLElement | null>): boolean {
  const [isInUse, setInUse] = useState(false);
  useEffect(() => {
    const stop = new AbortController();
    const check = (): void => {
      const selection = getSelection();
      const places = [document.activeElement, selection?.isCollapsed === false ? selection.anchorNode : null];
      setInUse(places.some((place) => element.current?.contains(place)));
    };
    for (const type of ['focusin', 'focusout', 'selectionchange'])
      document.addEventListener(type, check, { signal: stop.signal });
    return () => stop.abort();
  }, []);
  return isInUse;
}
