import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { formatNumber } from '../format.ts';
import { ROWS_PER_PAGE } from '../limits.ts';
import { hrefWith, route, wholeNumber } from '../state/route.ts';

interface HeadingProps {
  readonly title: string;
  readonly parent?: { readonly name: string; readonly href: string };
  readonly note?: ComponentChildren;
  readonly children?: ComponentChildren;
}

let isFirstPage = true;

/** Names the page and its tab. It takes the focus on arrival, except on the page that the browser loaded. */
export function PageHeading({ title, parent, note, children }: HeadingProps): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    if (!isFirstPage) heading.current?.focus({ preventScroll: true });
    isFirstPage = false;
    scrollTo(0, 0);
  }, []);
  useEffect(() => {
    document.title = `${title} · Highwater`;
  }, [title]);
  return (
    <div class="page-heading">
      {parent && (
        <a class="parent" href={parent.href}>
          {parent.name}
        </a>
      )}
      <h1 ref={heading} tabIndex={-1}>
        {title}
      </h1>
      {note !== undefined && <span class="muted">{note}</span>}
      <div class="actions">{children}</div>
    </div>
  );
}

export function Card(props: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}): VNode {
  return (
    <section class="card" aria-label={props.title}>
      <div class="card-heading">
        <h2>{props.title}</h2>
        {props.aside}
      </div>
      {props.children}
    </section>
  );
}

export function Empty(props: { title: string; command?: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <p class="empty-title">{props.title}</p>
      {props.children !== undefined && <p class="muted">{props.children}</p>}
      {props.command !== undefined && <pre class="command">{props.command}</pre>}
    </div>
  );
}

/** A column whose name starts with `#` holds numbers. The table scrolls if it must, so a keyboard can focus it. */
export function Table(props: {
  label: string;
  columns: readonly string[];
  children: ComponentChildren;
}): VNode {
  return (
    <div class="scroller" role="group" aria-label={props.label} tabIndex={0}>
      <table aria-label={props.label}>
        <thead>
          <tr>
            {props.columns.map((name) => (
              <th key={name} scope="col" class={name.startsWith('#') ? 'number' : undefined}>
                {name.replace(/^#/, '')}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
  );
}

export function NumberCell({ value }: { readonly value: number | null }): VNode {
  return <td class="number">{formatNumber(value)}</td>;
}

/** With nowhere to go it stays a link, so that the focus is not lost on the last page. */
export function PageLink({ to, children }: { to: string | undefined; children: string }): VNode {
  return (
    <a class="button" href={to ?? hrefWith({})} aria-disabled={to === undefined}>
      {children}
    </a>
  );
}

interface PagerProps {
  /** The URL parameter that holds the index of the first item shown. */
  readonly parameter: string;
  readonly label: string;
  readonly first: number;
  readonly size: number;
  readonly total: number;
  readonly children?: ComponentChildren;
}

export function Pager({ parameter, label, first, size, total, children }: PagerProps): VNode | null {
  if (first === 0 && total <= size) return null;
  const link = (index: number): string => hrefWith({ [parameter]: index > 0 ? index : undefined });
  return (
    <nav class="pager" aria-label={`Pages of ${label}`}>
      {children ?? (
        <span class="muted">
          {formatNumber(first + 1)} to {formatNumber(Math.min(first + size, total))} of {formatNumber(total)}
        </span>
      )}
      <PageLink to={first > 0 ? link(Math.min(first, total) - size) : undefined}>Previous</PageLink>
      <PageLink to={first + size < total ? link(first + size) : undefined}>Next</PageLink>
    </nav>
  );
}

interface PagedTableProps<Item> {
  readonly label: string;
  readonly columns: readonly string[];
  readonly items: readonly Item[];
  readonly row: (item: Item) => VNode;
}

/** Shows one page of `items`. The URL says which, in a parameter named after the label. */
export function PagedTable<Item>({ label, columns, items, row }: PagedTableProps<Item>): VNode {
  const parameter = label.toLowerCase();
  const wanted = wholeNumber(route.value.query, parameter);
  const first = wanted < items.length ? wanted : 0;
  return (
    <>
      <Table label={label} columns={columns}>
        {items.slice(first, first + ROWS_PER_PAGE).map(row)}
      </Table>
      <Pager
        parameter={parameter}
        label={parameter}
        first={first}
        size={ROWS_PER_PAGE}
        total={items.length}
      />
    </>
  );
}
