import { config } from '../config.js';
import type { Tally } from './import-orders.js';
import { excessiveRefund, nextOrder } from './sample-orders.js';
import type { Summary } from './summary.js';

const pounds = new Intl.NumberFormat('en-GB', { style: 'currency', currency: 'GBP' });

/** What has happened, and what to try next. */
export function welcome(url: string, result: Tally & Summary): string {
  const post = (path: string, body: object) =>
    `curl ${url}/${path} -H 'content-type: application/json' -d '${JSON.stringify(body)}'`;
  const revenue = Object.entries(result.revenueByCountry).map(
    ([country, pence]) => `${JSON.stringify(country)} ${pounds.format(pence / 100)}`,
  );
  return `
Events:   ${result.published} published, ${result.duplicates} dropped as duplicates, ${result.rejected} rejected
Billing:  ${result.invoiced} invoiced, ${result.refunded} refunded
Revenue:  ${revenue.join(', ')}

Dashboard: ${url}/streambus

The shop is at ${url}. Open it in a browser, or in another terminal:

  # Watch orders arrive
  curl -N ${url}/orders/live

  # Place one; send it twice and it still counts once
  ${post('orders', nextOrder)}
  curl ${url}/revenue

  # Ask for more back than the customer has paid
  ${post('refunds', excessiveRefund)}

  # Move money between gift cards; a repeated request counts once
  ${post('gift-cards/top-ups', { requestId: '1', to: 'A', pence: 500 })}
  ${post('gift-cards/top-ups', { requestId: '2', to: 'B', pence: 100 })}
  ${post('gift-cards/transfers', { requestId: '3', from: 'A', to: 'B', pence: 300 })}

  # Look inside, with the REDIS_URL of this run
  node scripts/run.mjs libs/streambus/src/cli/main.ts status --namespace ${config.namespace}

Ctrl-C stops the shop.`;
}
