// With the optional peers installed: loads the entry points that it is given, and sends an event through the transport.
import { createRequire } from 'node:module';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import { StreamBusClient, StreamBusServer } from 'nestjs-streambus/microservices';

for (const entry of process.argv.slice(2)) {
  const names = [await import(entry), createRequire(import.meta.url)(entry)].map(
    (loaded) => Object.keys(loaded).length,
  );
  if (names.includes(0)) throw new Error(`${entry} exports nothing`);
}

const options = { redis: process.env.REDIS_URL, namespace: process.env.STREAMBUS_NAMESPACE, logger: false };
let attempts = 0;

class Greetings {
  greeted(name) {
    if (++attempts === 1) throw new Error('Not yet');
    console.log(`${name} on attempt ${attempts}`);
    setImmediate(() => void Promise.all([client.close(), app.close()]));
  }
}
Reflect.decorate(
  [EventPattern('greeted')],
  Greetings.prototype,
  'greeted',
  Object.getOwnPropertyDescriptor(Greetings.prototype, 'greeted'),
);
Controller()(Greetings);

class Service {}
Module({ controllers: [Greetings] })(Service);

const client = new StreamBusClient(options);
const strategy = new StreamBusServer({ ...options, group: 'greetings', retry: { delay: 1 } });
const app = await NestFactory.createMicroservice(Service, { strategy, logger: false });
client.emit('greeted', 'world');
await app.listen();
