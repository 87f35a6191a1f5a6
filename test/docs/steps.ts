export interface Step {
  readonly line: string;
  /** The comments under the line, each of which is part of what it prints. */
  readonly prints: string[];
}

/** The command lines in a page's `sh` blocks. */
export function stepsIn(markdown: string): Step[] {
  const steps: Step[] = [];
  for (const [, block] of markdown.matchAll(/^```sh\n(.*?)^```/gms)) {
    for (const line of block.split('\n').filter(Boolean)) {
      if (line.startsWith('# ')) steps.at(-1)?.prints.push(line.slice(2));
      else steps.push({ line, prints: [] });
    }
  }
  return steps;
}
