import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { marked, type MarkedToken } from 'marked';
import { listFiles, projectRoot } from '../../scripts/lib/project.mjs';

/** The manual's hand-written pages, as paths from the top of the checkout. */
export const pages = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', 'bench/README.md']
  .concat(listFiles(join(projectRoot, 'docs')).map((file) => `docs/${file}`))
  .filter((page) => page.endsWith('.md') && !page.startsWith('docs/generated/'));

/** A page's Markdown tokens of one type, at any depth. */
export function tokensOf<Type extends MarkedToken['type']>(page: string, type: Type) {
  const found: Extract<MarkedToken, { type: Type }>[] = [];
  void marked.walkTokens(marked.lexer(readFileSync(join(projectRoot, page), 'utf8')), (token) => {
    if (token.type === type) found.push(token as (typeof found)[number]);
  });
  return found;
}
