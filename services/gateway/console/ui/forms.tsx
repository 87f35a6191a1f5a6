/** Forms keep what is typed in their own inputs, so no refresh of the page around them can change it. */
import type { ComponentChildren, InputHTMLAttributes, TextareaHTMLAttributes, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { asProblem, invalid, type Problem } from '../api/request.ts';
import { ProblemNotice } from './status.tsx';

export function Labelled({ label, control }: { label: string; control: (id: string) => VNode }): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {control(id)}
    </div>
  );
}

export function Field({ label, ...input }: { label: string } & InputHTMLAttributes): VNode {
  return (
    <Labelled
      label={label}
      control={(id) => (
        <input id={id} autocomplete="off" autocapitalize="off" spellcheck={false} {...input} />
      )}
    />
  );
}

export function TextArea({ label, ...area }: { label: string } & TextareaHTMLAttributes): VNode {
  return <Labelled label={label} control={(id) => <textarea id={id} spellcheck={false} {...area} />} />;
}

export function textOf(fields: FormData, name: string): string {
  const value = fields.get(name);
  return typeof value === 'string' ? value : '';
}

/** Undefined for a field that is left empty. */
export function numberOf(fields: FormData, name: string): number | undefined {
  return textOf(fields, name) === '' ? undefined : Number(textOf(fields, name));
}

/** The lines of a text area, each of the form `name=value`. */
export function pairsOf(fields: FormData, name: string): [name: string, value: string][] {
  const lines = textOf(fields, name)
    .split('\n')
    .filter((line) => line.trim() !== '');
  return lines.map((line) => {
    const at = line.indexOf('=');
    if (at < 0) throw invalid(`The line "${line.trim()}" has no "=". Write it as name=value.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}

interface FormProps {
  readonly action: string;
  readonly isDangerous?: boolean;
  /** What it rejects with is shown in the form. */
  readonly submit: (fields: FormData) => Promise<void>;
  /** Goes beside the submit button. */
  readonly beside?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Form({ action, isDangerous = false, submit, beside, children }: FormProps): VNode {
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<Problem>();
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (isBusy) return;
        setBusy(true);
        setProblem(undefined);
        submit(new FormData(event.currentTarget))
          .finally(() => setBusy(false))
          .catch((error: unknown) => setProblem(asProblem(error)));
      }}
    >
      {children}
      <ProblemNotice problem={problem} />
      <div class="buttons">
        {/* A disabled button would drop the focus. */}
        <button class={isDangerous ? 'danger' : 'primary'} aria-disabled={isBusy}>
          {action}
        </button>
        {beside}
      </div>
    </form>
  );
}

interface DialogProps {
  readonly title: string;
  readonly isWide?: boolean;
  readonly onClose: () => void;
  readonly children: ComponentChildren;
}

/** Modal from the moment it is mounted. The browser keeps the focus inside, closes it on Escape, and gives the focus back. */
export function Dialog({ title, isWide = false, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector('input')?.focus();
  }, []);
  return (
    <dialog ref={dialog} class={isWide ? 'wide' : undefined} aria-label={title} onClose={onClose}>
      <div class="card-heading">
        <h2>{title}</h2>
        <button type="button" onClick={() => dialog.current?.close()}>
          Close
        </button>
      </div>
      {children}
    </dialog>
  );
}
