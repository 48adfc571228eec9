import type { AuditRecord } from './audit.js';

/** Such as `type order.placed, holding`. */
export function detailsInWords({ details }: AuditRecord): string {
  return Object.entries(details)
    .filter(([, value]) => value !== false && value !== undefined)
    .map(([name, value]) =>
      value === true ? name : `${name} ${typeof value === 'string' ? value : JSON.stringify(value)}`,
    )
    .join(', ');
}
