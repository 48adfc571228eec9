import { useEffect, useState } from 'preact/hooks';

/** What follows the `#`, such as `page=group&name=billing`. It is all the state that a view has. */
export type Route = Record<string, string | undefined>;

export function route(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function href(page: string | undefined, rest: Route = {}): string {
  const given = Object.entries({ page, ...rest }).filter((entry): entry is [string, string] => !!entry[1]);
  return `#${new URLSearchParams(given).toString()}`;
}

/** The address of this view, with changes. */
export function amended(changes: Route): string {
  const { page, ...rest } = { ...route(), ...changes };
  return href(page, rest);
}

/** Changes the view. Back undoes a `'step'`, and passes over a `'detail'`. */
export function amend(changes: Route, kind: 'step' | 'detail'): void {
  location[kind === 'step' ? 'assign' : 'replace'](amended(changes));
}

/** A parameter that holds several words, such as refs. */
export function listed(name: string): string[] {
  return route()[name]?.split(' ') ?? [];
}

export function setListed(name: string, word: string, present: boolean): void {
  const others = listed(name).filter((other) => other !== word);
  amend({ [name]: [...others, ...(present ? [word] : [])].join(' ') }, 'detail');
}

/** Draws again whenever the address changes. */
export function useRoute(): Route {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return route();
}
