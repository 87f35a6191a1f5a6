/** Who is logged in. The login is kept in sessionStorage, so it survives a reload and ends with the tab. */
import { Store } from '../store.ts';

export interface Login {
  readonly user: string;
  readonly authorization: string;
}

export type Session =
  /** `login` is undefined until the gateway has asked for one. */
  | { readonly kind: 'open'; readonly login: Login | undefined }
  | { readonly kind: 'locked'; readonly reason: string | undefined };

/** Gateways behind one proxy share an origin, and with it the storage. */
const STORAGE_KEY = `highwater.login:${location.pathname}`;

/** A browser that is set to keep no site data throws. The login then lasts until a reload. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

function savedLogin(): Login | undefined {
  return (
    withStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY) ?? 'null') as Login | null) ?? undefined
  );
}

export const session = new Store<Session>({ kind: 'open', login: savedLogin() });

// A browser keeps a page that is left, memory and all, and Back revives it. The user may log out on a later page
// meanwhile. So a page is put away without its login or what that showed, and gets them back only from the storage.
addEventListener('pagehide', () => {
  if (currentLogin() !== undefined) session.set({ kind: 'locked', reason: undefined });
});
addEventListener('pageshow', ({ persisted }) => {
  const login = savedLogin();
  if (persisted && login !== undefined) session.set({ kind: 'open', login });
});

export function currentLogin(): Login | undefined {
  return session.value.kind === 'open' ? session.value.login : undefined;
}

export function loginFor(user: string, password: string): Login {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  return {
    user,
    authorization: `Basic ${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''))}`,
  };
}

export function logIn(login: Login): void {
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(login)));
  session.set({ kind: 'open', login });
}

/** Puts the login form in place of every page, which ends their requests. */
export function logOut(reason?: string): void {
  withStorage((storage) => storage.removeItem(STORAGE_KEY));
  session.set({ kind: 'locked', reason });
}
