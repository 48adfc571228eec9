import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { Command } from 'commander';
import { StreamBus } from 'nestjs-streambus';
import { config } from './config.js';
import { importOrders, linesOf } from './demo/import-orders.js';
import { sampleLines } from './demo/sample-orders.js';
import { summarise } from './demo/summary.js';
import { welcome } from './demo/welcome.js';
import { ShopModule } from './shop.module.js';

const { file, once } = new Command('npm start --')
  .description('Runs the example shop. It reads REDIS_URL, DATABASE_URL, STREAMBUS_NAMESPACE and PORT.')
  .option('--file <file>', 'publish this JSON Lines file instead of the built-in orders')
  .option('--once', 'wait until all is handled, print the totals as JSON, and exit')
  .showHelpAfterError()
  .parse()
  .opts<{ file?: string; once?: true }>();

const app = await NestFactory.create(ShopModule, { logger: ['fatal', 'error', 'warn'] });
// Ctrl-C is how the server is meant to end, but an import that it cuts short must not exit with 0.
app.enableShutdownHooks(['SIGINT', 'SIGTERM'], { useProcessExit: !once });

try {
  await (once ? app.init() : app.listen(config.port, '127.0.0.1'));
  const tally = await importOrders(app.get(StreamBus), file === undefined ? sampleLines : linesOf(file));
  const result = { ...tally, ...(await summarise(app)) };
  if (once) {
    await app.close();
    console.log(JSON.stringify(result));
    process.exitCode = tally.rejected > 0 ? 1 : 0;
  } else {
    console.log(welcome(await app.getUrl(), result));
  }
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
  await app.close();
}
