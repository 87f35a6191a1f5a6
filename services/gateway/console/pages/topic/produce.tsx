import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { invalid, request, topicPath } from '../../api/request.ts';
import { formatNumber } from '../../format.ts';
import { jsonError } from '../../records/display.ts';
import { Field, Form, Labelled, numberOf, pairsOf, TextArea, textOf } from '../../ui/forms.tsx';
import { Card } from '../../ui/layout.tsx';

const VALUE_TYPES = { text: 'Text', json: 'JSON', base64: 'Base64', null: 'Null' };

export function Produce({ topic }: { readonly topic: string }): VNode {
  const [type, setType] = useState('text');
  const [outcome, setOutcome] = useState('');
  const submit = async (fields: FormData): Promise<void> => {
    setOutcome('');
    const { records } = await request<{ records: [{ partition: number; offset: number }] }>(
      `${topicPath(topic)}/records`,
      { method: 'POST', body: recordOf(fields) },
    );
    setOutcome(`Stored in partition ${records[0].partition} at offset ${formatNumber(records[0].offset)}`);
  };
  const typeChoice = (id: string): VNode => (
    <select id={id} name="type" value={type} onChange={(event) => setType(event.currentTarget.value)}>
      {Object.entries(VALUE_TYPES).map(([value, name]) => (
        <option key={value} value={value}>
          {name}
        </option>
      ))}
    </select>
  );
  return (
    <Card title="Produce">
      <Form
        action="Send"
        submit={submit}
        beside={
          <span class="muted" role="status">
            {outcome}
          </span>
        }
      >
        <div class="side-by-side">
          <Field label="Key" name="key" placeholder="None" />
          <Field label="Partition" name="partition" type="number" min={0} placeholder="By key" />
          <Labelled label="Value as" control={typeChoice} />
        </div>
        <TextArea label="Value" name="value" rows={3} disabled={type === 'null'} />
        <TextArea label="Headers, one a line" name="headers" rows={1} placeholder="name=value" />
      </Form>
    </Card>
  );
}

/** The record as JSON text. A JSON value goes in as it was typed, since parsing it would round its numbers. */
function recordOf(fields: FormData): string {
  const rest = JSON.stringify({
    key: textOf(fields, 'key') || null,
    partition: numberOf(fields, 'partition'),
    headers: pairsOf(fields, 'headers').map(([key, value]) => ({ key, value })),
  });
  return `{${valueMember(textOf(fields, 'type'), textOf(fields, 'value'))},${rest.slice(1)}`;
}

function valueMember(type: string, text: string): string {
  if (type === 'null') return '"value":null';
  if (type === 'base64') return `"valueBase64":${JSON.stringify(text.replace(/\s/g, ''))}`;
  if (type === 'text') return `"value":${JSON.stringify(text)}`;
  const error = jsonError(text);
  if (error !== undefined) throw invalid(`The value is not JSON: ${error}. Correct it, or send it as text.`);
  return `"value":${text}`;
}
