import { beforeAll, expect, it } from '@jest/globals';
import { newNamespace } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { freePort } from '../support/redis.js';
import { until } from '../support/until.js';
import { order } from './orders.js';
import { startShop } from './shop.js';

/** It stops in good order after the test. What a killed pod held would keep the next one waiting for a lease. */
async function startSecondPod() {
  const pod = await startShop({ STREAMBUS_NAMESPACE: namespace });
  onCleanup(() => (pod.child.signal('SIGINT'), pod.child.exited));
  return pod;
}

let namespace: string;
let shop: Awaited<ReturnType<typeof startShop>>;

beforeAll(async () => {
  namespace = newNamespace();
  shop = await startShop({ STREAMBUS_NAMESPACE: namespace });
});

it('shows what came of its built-in orders, and listens on loopback', () => {
  expect(shop.child.stdout).toContain('4 published, 1 dropped as duplicates');
  expect(shop.child.stdout).toContain('3 invoiced, 1 refunded');
  expect(shop.child.stdout).toContain('"France" £36.00, "Japan" £24.00');
  expect(shop.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
});

it('serves the dashboard at the address that it prints', async () => {
  const address = /Dashboard: (\S+)/.exec(shop.child.stdout)![1]!;
  expect(await (await fetch(address)).text()).toContain('<title>streambus</title>');
  expect((await shop.call('/streambus/api/status')).body.namespace).toBe(namespace);
});

it('answers the requests that it suggests as it says it will', async () => {
  const suggested = [...shop.child.stdout.matchAll(/curl http:\/\/[^/]+(\S+) -H .* -d '(.*)'/g)];
  const statuses: [string, number][] = [];
  for (const [, path, body] of suggested) statuses.push([path!, (await shop.call(path!, JSON.parse(body!))).status]);
  expect(statuses).toEqual([
    ['/orders', 201],
    ['/refunds', 422],
    ['/gift-cards/top-ups', 201],
    ['/gift-cards/top-ups', 201],
    ['/gift-cards/transfers', 201],
  ]);
});

it('counts an order once however often it is sent, and refuses a changed or invalid one', async () => {
  const first = await shop.call('/orders', order('P1', 2, { country: 'Peru' }));
  expect(first).toMatchObject({ status: 201, body: { duplicate: false } });
  const again = await shop.call('/orders', order('P1', 2, { country: 'Peru' }));
  expect(again.body).toEqual({ ...first.body, duplicate: true });
  expect(await shop.call('/orders', order('P1', 3))).toMatchObject({ status: 409 });
  for (const body of [order('P2', 0.5), {}, []])
    expect(await shop.call('/orders', body)).toMatchObject({ status: 400 });

  expect((await shop.call(`/revenue?after=${first.body.token}`)).body.revenueByCountry.Peru).toBe(200);
  expect(await shop.call('/revenue?after=soon')).toMatchObject({ status: 400 });
});

it('never refunds more than a customer has paid, though refunds race on two pods', async () => {
  const other = await startSecondPod();
  const theirs = { customerId: 'racer', country: 'Chile' };
  await shop.call('/orders', order('Q1', 5, theirs));
  await shop.call('/orders', order('racer', 50, { customerId: undefined }));

  const refund = (n: number) => (n % 2 ? shop : other).call('/refunds', order(`QR${n}`, -1, theirs));
  const answers = await Promise.all(Array.from({ length: 12 }, (_, n) => refund(n)));
  expect(answers.filter(({ status }) => status === 201)).toHaveLength(5);
  expect(answers.filter(({ status }) => status === 422)).toHaveLength(7);

  const granted = answers.findIndex(({ status }) => status === 201);
  expect((await refund(granted)).body).toEqual({ ...answers[granted]!.body, duplicate: true });
  const last = answers.find(({ body }) => body.version === 6)!;
  expect((await shop.call(`/revenue?after=${last.body.token}`)).body.revenueByCountry.Chile).toBe(0);
});

it('overdraws no gift card though transfers race on two pods, and counts a repeated request once', async () => {
  const other = await startSecondPod();
  for (const to of ['X', 'Y']) await shop.call('/gift-cards/top-ups', { requestId: to, to, pence: 500 });
  const move = (n: number, pence = 100) =>
    (n % 2 ? shop : other).call('/gift-cards/transfers', { requestId: `T${n}`, from: 'X', to: 'Y', pence });
  const statuses = (await Promise.all(Array.from({ length: 12 }, (_, n) => move(n)))).map(({ status }) => status);
  expect(statuses.toSorted((a, b) => a - b).join()).toMatch(/^(201,){5}(422,?){7}$/);
  expect((await move(statuses.indexOf(201))).body).toMatchObject([{ duplicate: true }, { duplicate: true }]);
  expect((await move(statuses.indexOf(201), 1)).status).toBe(409);
  expect((await shop.call('/gift-cards/Y')).body).toEqual({ pence: 1_000 });
});

it('refuses a refund to a guest, and one that would charge the customer', async () => {
  expect(await shop.call('/refunds', order('G1', -1, { customerId: undefined }))).toMatchObject({ status: 422 });
  expect(await shop.call('/refunds', order('G2', 1))).toMatchObject({ status: 422 });
  expect(await shop.call('/refunds', order('G3', -1, { lines: 7 }))).toMatchObject({ status: 400 });
});

it('streams orders from the last one that a client saw, and ends the stream when Ctrl-C stops it', async () => {
  const port = await freePort();
  const { child, url, call, watch } = await startShop({ STREAMBUS_NAMESPACE: newNamespace(), PORT: String(port) });
  expect(url).toBe(`http://127.0.0.1:${port}`);
  const seen = await call('/orders', order('L1', 1));
  await call('/orders', order('L2', 2));
  const stream = await watch(seen.body.token);
  const live = await call('/orders', order('L3', 3));
  await until('the live order arrives', () => stream.text.includes('L3'));
  expect(stream.text.match(/L\d/g)).toEqual(['L2', 'L3']);
  expect(stream.text).toContain(`id: ${live.body.token}\ndata: {"orderId":"L3","country":"Curaçao","totalPence":300}`);

  child.signal('SIGINT');
  await stream.ended;
  expect({ ...(await child.exited), stderr: child.stderr }).toEqual({ code: 0, signal: null, stderr: '' });
});
