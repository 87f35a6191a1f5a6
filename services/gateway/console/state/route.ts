/** Where the reader is. It is all in the URL's fragment, so the gateway serves one page, under any path prefix. */
import { Store } from '../store.ts';

export interface Route {
  readonly path: readonly string[];
  readonly query: URLSearchParams;
}

type Query = Readonly<Record<string, string | number | null | undefined>>;

function parse(): Route {
  const [path = '', query] = location.hash.slice(1).split(/\?(.*)/);
  try {
    return {
      path: path.split('/').filter(Boolean).map(decodeURIComponent),
      query: new URLSearchParams(query),
    };
  } catch {
    // No page has a path that cannot be decoded.
    return { path: [path], query: new URLSearchParams() };
  }
}

export const route = new Store(parse());
addEventListener('hashchange', () => route.set(parse()));

/** Parameters without a value are left out. */
export function href(path: readonly string[], query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) =>
    (value ?? '') === '' ? [] : [[name, String(value)]],
  );
  const search = given.length === 0 ? '' : `?${new URLSearchParams(given).toString()}`;
  return `#/${path.map(encodeURIComponent).join('/')}${search}`;
}

/** The current page, with some parameters changed. */
export function hrefWith(changes: Query): string {
  const { path, query } = route.value;
  return href(path, { ...Object.fromEntries(query), ...changes });
}

export function navigate(to: string): void {
  location.hash = to;
}

/** Leaves no step for Back, as suits a filter that is being typed. */
export function replace(to: string): void {
  history.replaceState(null, '', to);
  route.set(parse());
}

/** 0 if the parameter is missing, or is not a whole number that the API would take. */
export function wholeNumber(query: URLSearchParams, name: string): number {
  const text = query.get(name) ?? '';
  return /^\d{1,9}$/.test(text) ? Number(text) : 0;
}
