import { pino } from 'pino';

export const silentLogger = pino({ enabled: false }, { write() {} });
