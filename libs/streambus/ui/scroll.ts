import { amended, route } from './route.js';

const LOADING_MS = 5_000;

/** Which page this is, as against how it is filtered. */
export const placeOf = ({ page, name, key } = route()) => JSON.stringify([page, name, page === 'trace' && key]);

/** Keeps the scroll position in the address as `y`, and returns to it once the page has grown that long. */
export function keepScroll(): void {
  let [place, wanted, until, timer] = [placeOf(), 0, 0, 0];
  const restore = () => {
    if (Date.now() > until) return;
    scrollTo(0, wanted);
    if (Math.abs(scrollY - wanted) < 1) until = 0;
  };
  const arrive = () => {
    wanted = Number(route().y ?? (place === placeOf() ? scrollY : 0));
    [place, until] = [placeOf(), Date.now() + LOADING_MS];
    restore();
  };
  const record = () => {
    // The address changes a moment before the page does.
    if (Date.now() > until && place === placeOf())
      history.replaceState(null, '', amended({ y: scrollY < 1 ? '' : scrollY.toFixed(0) }));
  };
  history.scrollRestoration = 'manual';
  new ResizeObserver(restore).observe(document.body);
  addEventListener('hashchange', arrive);
  for (const own of ['wheel', 'touchmove', 'keydown']) addEventListener(own, () => (until = 0));
  addEventListener('scroll', () => {
    clearTimeout(timer);
    timer = window.setTimeout(record, 100);
  });
  arrive();
}
