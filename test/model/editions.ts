// A hook of Node's loader. What `app.js?edition=N` imports from this project is loaded anew for each N, the library included,
// so that old and new pods in one process know nothing of each other's classes.
import type { ResolveHook } from 'node:module';

export const resolve: ResolveHook = async (specifier, context, next) => {
  const resolved = await next(specifier, context);
  const [edition] = /\?edition=\d$/.exec(context.parentURL ?? '') ?? [];
  const isOurs = resolved.url.startsWith('file:') && !resolved.url.includes('/node_modules/');
  return edition && isOurs ? { ...resolved, url: resolved.url + edition } : resolved;
};
