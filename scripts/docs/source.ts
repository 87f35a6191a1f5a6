/** Finds declarations in the workspaces' source by name, so that moving one to another file breaks no page. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import ts from 'typescript';

export const ROOT = join(import.meta.dirname, '../..');

function sourcePaths(): string[] {
  const list = (folder: string, recursive = false): string[] =>
    readdirSync(join(ROOT, folder), { recursive, encoding: 'utf8' }).map((name) => `${folder}/${name}`);
  return ['packages', 'services']
    .flatMap((folder) => list(folder))
    .flatMap((workspace) => list(workspace).filter((path) => /\/(src|console)$/.test(path)))
    .flatMap((folder) => list(folder, true))
    .map((path) => path.replaceAll('\\', '/'))
    .filter((path) => path.endsWith('.ts'))
    .sort();
}

/** The text of each source file, by its path from the root. */
export const SOURCES = new Map(sourcePaths().map((path) => [path, readFileSync(join(ROOT, path), 'utf8')]));

const parsed = new Map<string, ts.SourceFile>();

export function parse(path: string): ts.SourceFile {
  const file =
    parsed.get(path) ?? ts.createSourceFile(path, SOURCES.get(path) ?? '', ts.ScriptTarget.Latest, true);
  parsed.set(path, file);
  return file;
}

/**
 * The top-level declaration of `name`. `places` are parts of paths, tried in order until one holds the name.
 * Throws if none does, or if the first that does holds it twice.
 */
export function declarationOf(name: string, places: readonly string[] = ['']): ts.NamedDeclaration {
  const declares = new RegExp(`^(export )?(async )?(const|class|function|interface|type) ${name}\\b`, 'm');
  const paths = [...SOURCES]
    .filter(([, text]) => text.includes(name) && declares.test(text))
    .map(([path]) => path);
  const [path, other] =
    places.map((place) => paths.filter((each) => each.includes(place))).find(({ length }) => length > 0) ??
    [];
  if (other !== undefined) throw new Error(`${name} is in ${path} and ${other}: say which in scripts/docs`);
  const found = (path === undefined ? [] : parse(path).statements)
    .flatMap((statement): readonly ts.Node[] =>
      ts.isVariableStatement(statement) ? statement.declarationList.declarations : [statement],
    )
    .find((node) => (node as ts.NamedDeclaration).name?.getText() === name);
  if (found === undefined) throw new Error(`The source has no ${name}: rename or remove it in scripts/docs`);
  return found as ts.NamedDeclaration;
}

export async function importByName<T>(name: string, place = ''): Promise<T> {
  const { fileName } = declarationOf(name, [place]).getSourceFile();
  return ((await import(pathToFileURL(join(ROOT, fileName)).href)) as Record<string, T>)[name] as T;
}

/** The doc comment above a node, with its line breaks, or else the comment at the end of its line. */
export function commentOf(node: ts.Node): string {
  const comment = ts.getJSDocCommentsAndTags(node).findLast(ts.isJSDoc)?.comment;
  const restOfLine = /^[,;]? \/\/ (.+)/.exec(node.getSourceFile().text.slice(node.end));
  return ts.getTextOfJSDocComment(comment) ?? restOfLine?.[1] ?? '';
}

/** The properties of a constant that is an object literal. */
export function propertiesOf(node: ts.Node): ts.PropertyAssignment[] {
  if (ts.isObjectLiteralExpression(node)) return node.properties.filter(ts.isPropertyAssignment);
  return propertiesOf(unwrap(node));
}

export function propertyOf(node: ts.Node, name: string): ts.PropertyAssignment {
  const found = propertiesOf(node).find((property) => property.name.getText() === name);
  if (found === undefined) throw new Error(`${describe(node)} has no ${name}`);
  return found;
}

const OPERATORS: Readonly<Record<string, (left: number, right: number) => number>> = {
  '+': (left, right) => left + right,
  '-': (left, right) => left - right,
  '*': (left, right) => left * right,
  '/': (left, right) => left / right,
  '**': (left, right) => left ** right,
};

/** The value of a constant that is arithmetic on numbers and other such constants. It need not be exported. */
export function numberOf(node: ts.Node): number {
  if (ts.isNumericLiteral(node)) return Number(node.text);
  if (ts.isIdentifier(node)) {
    const { fileName } = node.getSourceFile();
    return numberOf(declarationOf(node.text, [fileName, fileName.split('/', 2).join('/'), '']));
  }
  if (!ts.isBinaryExpression(node)) return numberOf(unwrap(node));
  const operate = OPERATORS[node.operatorToken.getText()];
  if (operate === undefined) throw new Error(`${describe(node)} is not arithmetic`);
  return operate(numberOf(node.left), numberOf(node.right));
}

function unwrap(node: ts.Node): ts.Node {
  if (ts.isAsExpression(node) || ts.isSatisfiesExpression(node) || ts.isParenthesizedExpression(node))
    return node.expression;
  if ((ts.isVariableDeclaration(node) || ts.isPropertyAssignment(node)) && node.initializer !== undefined)
    return node.initializer;
  throw new Error(`${describe(node)} is not a plain constant`);
}

const describe = (node: ts.Node): string => `${node.getText()} in ${node.getSourceFile().fileName}`;
