import type { VNode } from 'preact';
import { curl, topicPath } from '../../api/request.ts';
import { LIST_INTERVAL_MS } from '../../limits.ts';
import { useGet } from '../../state/poll.ts';
import { Card, Empty, Table } from '../../ui/layout.tsx';
import { PollStatus } from '../../ui/status.tsx';

export function Settings({ topic }: { readonly topic: string }): VNode {
  const polled = useGet<{ config?: Record<string, string | null> }>(topicPath(topic), LIST_INTERVAL_MS);
  const config = polled.data?.config;
  return (
    <Card
      title="Settings"
      aside={config && <span class="muted">All that are in force, defaults included</span>}
    >
      <PollStatus polled={polled} />
      {polled.data && !config && (
        <Empty title="You may not see the settings">
          They need the DescribeConfigs permission on this topic.
        </Empty>
      )}
      {config && (
        <>
          <Table label="Settings" columns={['Setting', 'Value']}>
            {Object.entries(config).map(([name, value]) => (
              <tr key={name}>
                <th scope="row" class="setting">
                  {name}
                </th>
                <td class="names">
                  {value === null ? <span class="tag">not set</span> : <code>{value}</code>}
                </td>
              </tr>
            ))}
          </Table>
          <div class="stack footnote">
            <p class="muted">To change one:</p>
            <pre class="command">
              {curl(topicPath(topic), '{"config": {"retention.ms": 86400000}}')} -X PATCH
            </pre>
          </div>
        </>
      )}
    </Card>
  );
}
