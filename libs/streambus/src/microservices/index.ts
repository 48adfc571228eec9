export { StreamBusClient } from './client.js';
export { StreamBusContext } from './context.js';
export type { StreamBusClientOptions, StreamBusServerOptions } from './options.js';
export { StreamBusRecord, type StreamBusRecordOptions } from './record.js';
export { StreamBusServer } from './server.js';
