import type { VNode } from 'preact';
import { invalid, requestAs } from '../api/request.ts';
import { logIn, loginFor } from '../api/session.ts';
import { Field, Form, textOf } from '../ui/forms.tsx';
import { PageHeading } from '../ui/layout.tsx';
import { Notice } from '../ui/status.tsx';

/** Each press of the button is one attempt. Nothing else is sent while this page is shown. */
async function attempt(fields: FormData): Promise<void> {
  const login = loginFor(textOf(fields, 'user'), textOf(fields, 'password'));
  if (login.user.includes(':')) throw invalid('A user whose name has a colon cannot log in over HTTP.');
  await requestAs(login, 'v1/cluster');
  logIn(login);
}

export function LoginPage({ reason }: { readonly reason: string | undefined }): VNode {
  return (
    <div class="card login">
      <PageHeading title="Log in" />
      <Form action="Log in" submit={attempt}>
        <p class="muted">
          This cluster requires a login. Use the name and password of one of its Kafka users.
        </p>
        {reason !== undefined && <Notice tone="warn">{reason}</Notice>}
        <Field label="User" name="user" autocomplete="username" required />
        <Field label="Password" name="password" type="password" autocomplete="current-password" required />
      </Form>
    </div>
  );
}
