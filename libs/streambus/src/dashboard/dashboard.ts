import type { IncomingHttpHeaders } from 'node:http';
import { configError, StreamBusError, type StreamBusErrorCode } from '../core/errors.js';
import { describeFailure } from '../core/reporting/failure.js';
import type { BusAdmin } from '../ops/bus-admin.js';
import { carriesToken, isCrossSite } from './access.js';
import { ChangedSinceShown } from '../ops/dashboard/as-shown.js';
import { type Endpoint, endpoints } from './endpoints.js';
import { onceFor } from '../ops/dashboard/once.js';
import { contentSecurityPolicy, renderPage } from './page.js';

/** What Node, Express and Fastify requests have in common. */
export interface HttpRequest {
  method?: string;
  url?: string;
  headers: IncomingHttpHeaders;
}

export interface HttpAnswer {
  status: number;
  headers: Record<string, string>;
  body: string;
}

export interface Access {
  token?: string;
  readOnly?: boolean;
}

const STATUSES: Partial<Record<StreamBusErrorCode, number>> = {
  INVALID_CONFIG: 400,
  INVALID_RANGE: 400,
  NOT_FOUND: 404,
  REDIS_UNAVAILABLE: 503,
  TIMEOUT: 503,
  CLOSED: 503,
};

/** Answers the dashboard's requests, whichever server has received them. */
export class Dashboard {
  constructor(
    private readonly admin: BusAdmin,
    private readonly access: Access,
  ) {}

  /** It holds no data, so it needs no token: it asks for one. */
  page(): HttpAnswer {
    return answer(200, 'text/html', renderPage(this.access.readOnly ?? false));
  }

  /** The input is JSON in the query's `input`, so that nothing depends on the application's body parser. */
  async call(name: string, { method, url = '', headers }: HttpRequest): Promise<HttpAnswer> {
    const { token, readOnly } = this.access;
    if (isCrossSite(headers)) return refusal(403, 'CROSS_SITE', 'The dashboard answers only its own page.');
    if (token !== undefined && !carriesToken(headers, token)) {
      return refusal(401, 'TOKEN_NEEDED', "Send the dashboard's token in the header X-Streambus-Token.");
    }
    if (!Object.hasOwn(endpoints, name)) return refusal(404, 'NOT_FOUND', 'The dashboard has no such call.');
    const endpoint = endpoints[name as keyof typeof endpoints] as Endpoint;
    if (method !== endpoint.method) return refusal(405, 'WRONG_METHOD', `This call takes ${endpoint.method}.`);
    if (readOnly && method !== 'GET') return refusal(403, 'READ_ONLY', 'This dashboard is read-only.');
    const requestId = headers['x-streambus-request'];
    const run = async () => {
      const output = await endpoint.run(this.admin, inputOf(url));
      return answer(200, 'application/json', JSON.stringify(output ?? null));
    };
    if (typeof requestId !== 'string' || method === 'GET') return run().catch(refusalOf);
    const first = await onceFor(this.admin.env, requestId, () => run().catch(refusalOf)).catch(refusalOf);
    return first ?? refusal(409, 'UNDER_WAY', 'This change has begun, and has not been seen to end.');
  }
}

function refusalOf(error: unknown): HttpAnswer {
  if (error instanceof ChangedSinceShown) return refusal(409, 'CHANGED', error.message);
  if (error instanceof StreamBusError) return refusal(STATUSES[error.code] ?? 409, error.code, error.message);
  return refusal(500, 'FAILED', describeFailure(error).message);
}

export function refusal(status: number, code: string, message: string): HttpAnswer {
  return answer(status, 'application/json', JSON.stringify({ error: { code, message } }));
}

function answer(status: number, type: string, body: string): HttpAnswer {
  const headers = {
    'content-type': `${type}; charset=utf-8`,
    'content-security-policy': contentSecurityPolicy,
    'cache-control': 'no-store',
    'referrer-policy': 'same-origin',
    'x-content-type-options': 'nosniff',
  };
  return { status, headers, body };
}

function inputOf(url: string): unknown {
  try {
    return JSON.parse(new URL(url, 'http://localhost').searchParams.get('input') ?? '{}');
  } catch (cause) {
    throw configError('bad-option', 'The request\'s "input" is not JSON.', { cause });
  }
}
