/** An object's property names, each also as a `"name":` prefix in `heads`, and their indexes in sorted order. */
export interface Layout {
  readonly names: readonly string[];
  readonly heads: readonly string[];
  readonly order: readonly number[];
}

const NEEDS_ESCAPE = /[^ !#-[\]-\ud7ff]/;
const lastLayouts = new WeakMap<object, Layout>();

/** The same result as `JSON.stringify`, but faster for text that needs no escapes. */
export function quoted(text: string): string {
  return NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;
}

/** Objects of one `kind` mostly have the same properties, and then share a layout. */
export function layoutOf(names: readonly string[], kind: object | undefined): Layout {
  const last = kind && lastLayouts.get(kind);
  if (last?.names.length === names.length && names.every((name, place) => name === last.names[place])) return last;
  const order = names.map((_, place) => place).sort((a, b) => (names[a]! < names[b]! ? -1 : 1));
  const layout = { names, heads: names.map((name) => `${quoted(name)}:`), order };
  if (kind) lastLayouts.set(kind, layout);
  return layout;
}
