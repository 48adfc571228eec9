import { beforeAll, expect, it } from '@jest/globals';
import { typeErrors } from '../support/compiler.js';

const PRELUDE = `
  import {
    Aggregate, Apply, ConsumerGroup, EventStore, EventType, Handle, type HandlerContext, OnBroadcast, Projection,
    type ProjectionContext, Projections, StreamBus, StreamBusError, StreamBusModule,
    On, type SagaContext,
  } from 'nestjs-streambus';
  import * as v from 'valibot';
  import { z } from 'zod';
  class Placed { orderId!: string; pence!: number; }
  class Shipped { orderId!: string; carrier!: string; }
  declare const bus: StreamBus, store: EventStore, projections: Projections, error: StreamBusError;
`;

/** Each program has a «right|wrong» choice in it, and the compiler must name the wrong one. */
const mistakes: Record<string, [program: string, complaint: string]> = {
  "a property of another key's state": [
    "store.transact({ a: [Placed, 'a'], b: [Shipped, 7] }, ({ a, b }, versions) => (a.pence + versions.b, b.«carrier|pence» ? [] : []))",
    'pence',
  ],
  'a condition on a property that the documents lack': [
    "projections.view<Placed>('v').query({ where: { «pence|penny»: { gte: 1 } }, orderBy: { orderId: 'desc' } })",
    'penny',
  ],
  'a condition of the wrong type': ["projections.view<Placed>('v').count({ where: { pence: «1|'one'» } })", 'string'],
  'an order by what no index can hold': [
    "projections.view<{ at?: Date; lines: string[] }>('v').query({ where: { at: null }, orderBy: { «at|lines»: 'asc' } })",
    'lines',
  ],
  'a feed of a property that its event lacks': [
    'bus.live(Placed, { request: {}, send: (event) => event.«pence|carrier» })',
    'carrier',
  ],
  "a handler of another event's class": ['class A { @Handle(Placed) on(event: «Placed|Shipped») {} }', 'carrier'],
  "an @Apply of another event's class": ['class A { @Apply(Placed) on(event: «Placed|Shipped») {} }', 'carrier'],
  "a listener of another event's class": ['class A { @OnBroadcast(Placed) on(event: «Placed|Shipped») {} }', 'carrier'],
  'a handler that takes its context first': [
    'class A { @Handle(Placed) on(«event: Placed, |»ctx: HandlerContext) {} }',
    'HandlerContext',
  ],
  "a handler that takes a projection's context": [
    'class A { @Handle(Placed) on(event: Placed, ctx: «HandlerContext|ProjectionContext») {} }',
    'ProjectionContext',
  ],
  "an @Apply that takes a handler's context": [
    'class A { @Apply(Placed) on(event: Placed, ctx: «ProjectionContext|HandlerContext») {} }',
    'HandlerContext',
  ],
  'a key that is no property': [
    "@EventType('a', { topic: 't', key: '«orderId|orderID»' }) class A { orderId!: string; }",
    'orderID',
  ],
  'a business ID that is no property': [
    "@EventType('a', { topic: 't', key: 'orderId', businessId: '«orderId|refundId»' }) class A { orderId!: string; }",
    'refundId',
  ],
  "a handler's business ID that is no property": [
    "class A { @Handle(Placed, { businessId: '«orderId|carrier»' }) on(event: Placed) {} }",
    'carrier',
  ],
  'a class that differs from its zod schema': [
    "@EventType('a', { topic: 't', validate: z.object({ at: z.coerce.date() }) }) class A { at!: «Date|string»; is() {} }",
    'differ',
  ],
  'a class that lacks a field of its valibot schema': [
    "@EventType('a', { topic: 't', key: 'id', validate: v.object({ id: v.string(), n: v.number() }) }) class A { id!: string; «n!: number;|» }",
    'differ',
  ],
  'a class with a field that its schema drops': [
    "@EventType('a', { topic: 't', validate: z.object({ id: z.string() }) }) class A { id!: string; «|n!: number;» }",
    'differ',
  ],
  "a saga's correlation by a field that its event lacks": [
    'class A { @On(Placed, (event) => event.«orderId|carrier») on(event: Placed, ctx: SagaContext) {} }',
    'carrier',
  ],
  'an event without a topic': ["@EventType('a', { «topic: 't'|» }) class A {}", 'topic'],
  'a misspelt event option': ["@EventType('a', { topic: 't', «schema|shema»: 1 }) class A {}", 'shema'],
  'a misspelt group option': ["@ConsumerGroup('g', { «concurrency|concurency»: 1 }) class A {}", 'concurency'],
  'a misspelt nested option': ["@ConsumerGroup('g', { retry: { «attempts|atempts»: 1 } }) class A {}", 'atempts'],
  'an unknown choice': ["@ConsumerGroup('g', { onDead: '«hold|drop»' }) class A {}", 'drop'],
  'a misspelt projection option': ["@Projection('p', { «commutative|comutative»: true }) class A {}", 'comutative'],
  'a misspelt aggregate option': ["@Aggregate({ topic: 't', «snapshotEvery|snapshot»: 9 }) class A {}", 'snapshot'],
  'a misspelt module option': ["StreamBusModule.forRoot({ redis: '', namespace: 'n', «topics|topic»: {} });", 'topic'],
  'a module without a namespace': ["StreamBusModule.forRoot({ redis: '', «namespace: 'n'|» });", 'namespace'],
  'a misspelt publish option': ["bus.publish(new Placed(), { «businessId|businessID»: 'A1' });", 'businessID'],
  'a misspelt append option': ["store.append('t', 'k', [], { «expectedVersion|expected»: 0 });", 'expected'],
  'a misspelt replay option': ["projections.replay('p', { «dryRun|dryrun»: true });", 'dryrun'],
  'an unknown error code': ["error.code === '«TIMEOUT|TIMED_OUT»';", 'TIMED_OUT'],
};

let errors: Record<string, string[]>;

beforeAll(() => {
  const programs = Object.entries(mistakes).flatMap(([name, [program]]) => [
    [`right ${name}`, PRELUDE + program.replace(/«(.*)\|(.*)»/, '$1')],
    [`wrong ${name}`, PRELUDE + program.replace(/«(.*)\|(.*)»/, '$2')],
  ]);
  errors = typeErrors(Object.fromEntries(programs));
}, 180_000);

it.each(Object.keys(mistakes))('does not compile %s', (name) => {
  expect(errors[`right ${name}`]).toEqual([]);
  expect(errors[`wrong ${name}`]!.join('\n')).toContain(mistakes[name]![1]);
});
