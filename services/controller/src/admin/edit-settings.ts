import { quote, type Setting, setting, TOPIC_SETTINGS } from '@highwater/metadata';
import { ErrorCode, type IncrementalAlterConfigs, type RequestOf } from '@highwater/protocol';
import { type Refusal, refuse } from '../decisions/decision.ts';
import { repeatCheck } from './checks.ts';

export const SET = 0;
export const DELETE = 1;
const APPEND = 2;
const SUBTRACT = 3;
/** A longer value gets `INVALID_CONFIG`. This holds a list of throttled replicas for thousands of partitions. */
export const MAX_VALUE_CHARS = 32_767;

export type Edits = RequestOf<typeof IncrementalAlterConfigs>['resources'][number]['configs'];

export interface SettingRules {
  readonly known: readonly Setting[];
  readonly featureLevel: number;
  /** Whose settings they are, for a message. */
  readonly owner?: string;
  /** Further reasons to refuse a name, which come first. */
  readonly nameProblem?: (name: string) => Refusal | undefined;
}

/**
 * The settings after the edits, or one refusal for all their problems, with the code of the first. Deleting an
 * unknown setting is already done. Kafka's reassignment tool does that to its throttles.
 */
export function editSettings(
  base: ReadonlyMap<string, string>,
  edits: Edits,
  { known, featureLevel, owner = 'a Highwater topic', nameProblem }: SettingRules,
): Map<string, string> | Refusal {
  const repeatProblem = repeatCheck(edits.map(({ name }) => name));
  const settings = new Map(base);

  const apply = ({ name, configOperation, value }: Edits[number]): Refusal | undefined => {
    if (configOperation === DELETE) return void settings.delete(name);
    const refusal = nameProblem?.(name);
    if (refusal !== undefined) return refusal;
    if (value === null) return refuse(ErrorCode.INVALID_REQUEST, `The setting ${quote(name)} needs a value`);
    let text = value.trim();
    if (configOperation !== SET) {
      const list = known.find((candidate) => candidate.name === name && candidate.type === 'list');
      if (list === undefined || ![APPEND, SUBTRACT].includes(configOperation))
        return invalid(`${quote(name)} takes one value, so it can only be set or deleted`);
      // As in Kafka, a list that has not been set here starts from the built-in default.
      text = editList(base.get(name) ?? list.defaultText, configOperation, value);
    }
    if (text.length > MAX_VALUE_CHARS)
      return invalid(`${quote(name)} may be at most ${MAX_VALUE_CHARS} characters long`);
    const problem = setting.settingProblem([name, text], known, owner, featureLevel);
    if (problem !== undefined) return invalid(problem);
    settings.set(name, text);
    return undefined;
  };

  let errorCode: number = ErrorCode.NONE;
  const checks = [
    ...edits.map((edit) => () => repeatProblem(edit.name) ?? apply(edit)),
    () => compactionLagProblem(settings, edits),
  ];
  const message = setting.listProblems(checks, (check) => {
    const refusal = check();
    if (errorCode === ErrorCode.NONE) errorCode = refusal?.errorCode ?? errorCode;
    return refusal?.errorMessage ?? undefined;
  });
  return message === undefined ? settings : refuse(errorCode, message);
}

/** Only an edit of one of the two is refused for it, so that a topic that has the conflict can still be changed. */
function compactionLagProblem(settings: ReadonlyMap<string, string>, edits: Edits): Refusal | undefined {
  const { minCompactionLagMs: min, maxCompactionLagMs: max } = TOPIC_SETTINGS;
  const [minText, maxText] = [settings.get(min.name), settings.get(max.name)];
  if (minText === undefined || maxText === undefined || min.parse(minText) <= max.parse(maxText))
    return undefined;
  if (!edits.some(({ name }) => name === min.name || name === max.name)) return undefined;
  return invalid(`${min.name}, ${minText}, must not be above ${max.name}, ${maxText}`);
}

function invalid(message: string): Refusal {
  return refuse(ErrorCode.INVALID_CONFIG, message);
}

function editList(text: string, operation: number, operand: string): string {
  const items = new Set(setting.splitList(text));
  for (const item of setting.splitList(operand)) {
    if (operation === APPEND) items.add(item);
    else items.delete(item);
  }
  return [...items].join(',');
}
