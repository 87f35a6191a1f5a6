/** Finds the code that a mutation names in the syntax trees of the workspaces, and changes it in memory. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

/**
 * Replaces one expression, statement or property.
 *
 * - `declaration` is a top-level class, function or constant in any workspace's source. `Class.member` narrows it.
 * - `find` must match exactly one node of it. Layout, comments, parentheses and the `#` of a private name do not count,
 *   and `$_` stands for any node. A statement ends in `;`. `{ text }` finds words inside a string instead, as in a Lua script.
 * - In `replacement`, `$&` stands for what was found.
 */
export type Edit = readonly [declaration: string, find: string | { text: string }, replacement: string];

/** Source text by absolute path. */
export type Sources = ReadonlyMap<string, string>;

interface Match {
  readonly file: ts.SourceFile;
  readonly start: number;
  readonly end: number;
  /** Absent for words in a string. */
  readonly node?: ts.Node;
}

const WILDCARD = '$_';

export function readSources(root: string): Sources {
  const paths = ['packages', 'services'].flatMap((group) =>
    readdirSync(join(root, group)).flatMap((workspace) => {
      const folder = join(root, group, workspace, 'src');
      return readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((file) => join(folder, file));
    }),
  );
  return new Map(
    paths.filter((path) => path.endsWith('.ts')).map((path) => [path, readFileSync(path, 'utf8')]),
  );
}

/** Returns the files that change. Throws if an edit no longer fits. */
export function applyEdits(sources: Sources, edits: readonly Edit[]): Sources {
  const changed = new Map<string, string>();
  for (const [declaration, find, replacement] of edits) {
    const scopes = declarationsNamed(declaration, new Map([...sources, ...changed]));
    if (scopes.length === 0) throw new Error(`no source declares ${declaration}`);
    const matches = scopes.flatMap(typeof find === 'string' ? nodesLike(find) : wordsLike(find.text));
    const [match] = matches;
    if (match === undefined || matches.length > 1) {
      const wanted = typeof find === 'string' ? find : find.text;
      throw new Error(`${declaration} has this ${matches.length} times, not once: ${wanted}`);
    }
    changed.set(match.file.fileName, replace(match, replacement));
  }
  return changed;
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

function parse(path: string, text: string): ts.SourceFile {
  return ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true);
}

function childrenOf(node: ts.Node): ts.Node[] {
  const children: ts.Node[] = [];
  node.forEachChild((child) => void children.push(child));
  return children;
}

function subtreeOf(node: ts.Node): ts.Node[] {
  return [node, ...childrenOf(node).flatMap(subtreeOf)];
}

/** What tells two nodes of one kind apart, besides their children. */
function labelOf(node: ts.Node): string | number | undefined {
  if (ts.isMemberName(node)) return node.text.replace('#', '');
  if (ts.isLiteralExpression(node) || ts.isTemplateLiteralToken(node)) return node.text;
  if (ts.isPrefixUnaryExpression(node) || ts.isPostfixUnaryExpression(node)) return node.operator;
  return undefined;
}

function declarationsNamed(declaration: string, sources: Sources): ts.Node[] {
  const [outer = '', member] = declaration.split('.');
  const named = (name: string) => (node: ts.Node) => {
    const own = ts.isConstructorDeclaration(node)
      ? 'constructor'
      : ts.getNameOfDeclaration(node as ts.Declaration);
    return (typeof own === 'object' ? labelOf(own) : own) === name;
  };
  const declares = new RegExp(`\\b(class|function\\*?|const) ${outer}\\b`);
  const found = [...sources]
    .filter(([, text]) => declares.test(text))
    .flatMap(([path, text]) => [...parse(path, text).statements])
    .flatMap((node): readonly ts.Node[] =>
      ts.isVariableStatement(node) ? node.declarationList.declarations : [node],
    )
    .filter(named(outer));
  return member === undefined ? found : found.flatMap(childrenOf).filter(named(member));
}

type Form = 'statement' | 'property' | 'expression';

/** Code that ends in `;` is a statement, `name: value` is a property, and the rest is an expression. */
function formOfCode(code: string): Form {
  return code.endsWith(';') ? 'statement' : /^\w+:/.test(code) ? 'property' : 'expression';
}

function formOfNode(node: ts.Node): Form {
  return ts.isExpression(node) ? 'expression' : ts.isStatement(node) ? 'statement' : 'property';
}

/** Several statements come as one block. */
function parseFragment(code: string, form: Form): ts.Node {
  const body = { statement: `{ ${code} }`, property: `({ ${code} })`, expression: `(${code})` }[form];
  const text = `async () => ${body}`;
  const { diagnostics = [] } = ts.transpileModule(text, { reportDiagnostics: true });
  if (diagnostics.length > 0) throw new Error(`this does not parse: ${code}`);
  const [statement] = parse('fragment.ts', text).statements;
  const parsed = ((statement as ts.ExpressionStatement).expression as ts.ArrowFunction).body;
  const inner = withoutParentheses(parsed);
  const [only, ...others] = form === 'expression' ? [inner] : childrenOf(inner);
  return only !== undefined && others.length === 0 ? only : inner;
}

function withoutParentheses(node: ts.Node): ts.Node {
  return ts.isParenthesizedExpression(node) ? withoutParentheses(node.expression) : node;
}

function isLike(pattern: ts.Node, node: ts.Node): boolean {
  if (labelOf(ts.isExpressionStatement(pattern) ? pattern.expression : pattern) === WILDCARD) return true;
  const isSameKind = pattern.kind === node.kind || (ts.isMemberName(pattern) && ts.isMemberName(node));
  if (!isSameKind || labelOf(pattern) !== labelOf(node)) return false;
  const wanted = childrenOf(pattern).map(withoutParentheses);
  const actual = childrenOf(node).map(withoutParentheses);
  return (
    wanted.length === actual.length && wanted.every((child, index) => isLike(child, actual[index] as ts.Node))
  );
}

function nodesLike(code: string): (scope: ts.Node) => Match[] {
  const pattern = parseFragment(code, formOfCode(code));
  return (scope) =>
    subtreeOf(scope)
      .filter((node) => isLike(pattern, node))
      .map((node) => ({ file: node.getSourceFile(), start: node.getStart(), end: node.end, node }));
}

function wordsLike(words: string): (scope: ts.Node) => Match[] {
  const pattern = new RegExp(escapeRegExp(words).replace(/\s+/g, '\\s+'), 'g');
  return (scope) =>
    [...scope.getText().matchAll(pattern)].map(({ index, 0: found }) => {
      const start = scope.getStart() + index;
      return { file: scope.getSourceFile(), start, end: start + found.length };
    });
}

function replace({ file, start, end, node }: Match, replacement: string): string {
  const found = file.text.slice(start, end);
  const form = node && formOfNode(node);
  // The new code must bind as the old did, whatever surrounds it.
  const enclose = (code: string): string => (form === 'expression' ? `(${code})` : code);
  let text = replacement.replaceAll('$&', () => enclose(found));
  if (form !== undefined) checkNames(parseFragment(text, form), file);
  text = form === 'statement' && !ts.isBlock(node?.parent ?? file) ? `{ ${text} }` : enclose(text);
  return file.text.slice(0, start) + text + file.text.slice(end);
}

/** A mutant that uses a name which has since changed would fail its test for the wrong reason. */
function checkNames(replacement: ts.Node, file: ts.SourceFile): void {
  const known = new Set(subtreeOf(file).flatMap((node) => (ts.isMemberName(node) ? node.text : [])));
  for (const node of subtreeOf(replacement)) {
    if (!ts.isMemberName(node)) continue;
    if (ts.isParameter(node.parent)) known.add(node.text);
    const isPropertyName = ts.isIdentifier(node) && (node.parent as ts.NamedDeclaration).name === node;
    if (!isPropertyName && !known.has(node.text) && !(node.text in globalThis)) {
      throw new Error(`the replacement uses ${node.text}, which ${file.fileName} does not have`);
    }
  }
}
