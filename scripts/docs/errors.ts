import { describeError, ErrorCode, isRetriable } from '@highwater/protocol';
import type ts from 'typescript';
import { code, contents, page, plain, sentence, table } from './markdown.ts';
import { commentOf, declarationOf, numberOf, propertiesOf } from './source.ts';

export function errorsPage(): string {
  const numbered = (name: string, place: string): ts.PropertyAssignment[] =>
    propertiesOf(declarationOf(name, [place]));
  const numberAndCause = (each: ts.Node): string[] => [String(numberOf(each)), commentOf(each)];
  return page('Errors', 'the tables of error codes', [
    'Codes are stable, so programs may branch on them. Messages are for people, and may change.',
    contents(['HTTP', 'REST Proxy v2', 'Client', 'Command line', 'Kafka']),
    '## HTTP',
    'An error is [problem details](apis.md#problem-details) with one of these codes.',
    table(
      ['Code', 'Status', 'Cause'],
      numbered('PROBLEM_STATUS', 'gateway').map((each) => [
        code(each.name.getText()),
        ...numberAndCause(each),
      ]),
    ),
    '## REST Proxy v2',
    'An error is `{error_code, message}`. The code begins with the HTTP status, or is that status if none of these fits.',
    table(['Code', 'Cause'], numbered('ErrorCode', 'gateway').map(numberAndCause)),
    '## Client',
    ...codeList('KafkaError', 'packages/client'),
    '## Command line',
    table(
      ['Exit code', 'Meaning'],
      [['0', 'Success.'], ...numbered('ExitCode', 'highwater').map(numberAndCause)],
    ),
    'With `--json`, a failure is `{error: {code, message, hint}}`.',
    ...codeList('Failure', 'packages/highwater'),
    '## Kafka',
    "These are all of Kafka's codes, some of which only Apache Kafka sends. Clients retry the retriable ones by themselves.",
    table(
      ['Name', 'Code', 'Retriable', 'Meaning'],
      Object.entries(ErrorCode)
        .sort(([first], [second]) => (first < second ? -1 : 1))
        .map(([name, value]) => [
          code(name),
          String(value),
          isRetriable(value) ? 'yes' : '',
          plain(sentence(describeError(value))),
        ]),
    ),
  ]);
}

/** A doc comment that ends in a list of "- `CODE`: Cause." */
function codeList(name: string, place: string): string[] {
  const [introduction = '', ...items] = commentOf(declarationOf(name, [place])).split('\n- ');
  const rows = items.map((item) => item.split(/(?<=^`\w+`): /));
  return [introduction, table(['Code', 'Cause'], rows)];
}
