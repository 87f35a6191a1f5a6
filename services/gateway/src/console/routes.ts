/** Serves the web console's files. They hold no data, so they are public: the page logs in to the API by itself. */
import type { FastifyInstance, FastifyReply } from 'fastify';
import { PUBLIC } from '../auth/route-access.ts';
import type { ConsoleFiles } from './files.ts';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy allowed, the browser refuses to turn any string into markup or script.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

const HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-cache',
};

const MEDIA_TYPES = new Map([
  ['main.js', 'text/javascript'],
  ['main.css', 'text/css'],
  ['icon.svg', 'image/svg+xml'],
]);

export function addConsoleRoutes(app: FastifyInstance): void {
  let loading: Promise<ConsoleFiles> | undefined;
  const send = async (reply: FastifyReply, name: string, type: string): Promise<FastifyReply> => {
    loading ??= import('./files.ts').then(({ loadFiles }) => loadFiles());
    const files = await loading;
    return reply.headers(HEADERS).type(`${type}; charset=utf-8`).send(files[name]);
  };

  app.get('/console', { config: PUBLIC }, (request, reply) =>
    // The page's URLs are relative, so it works at only one of the two.
    /^[^?]*\/(?:\?|$)/.test(request.url)
      ? reply.redirect('../console')
      : send(reply, 'index.html', 'text/html'),
  );
  for (const [name, type] of MEDIA_TYPES)
    app.get(`/console/${name}`, { config: PUBLIC }, (_, reply) => send(reply, name, type));
}
