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
  /** Who makes a change, for the audit log. */
  userOf?: (request: never) => string | undefined | Promise<string | undefined>;
}

const SHARED_MS = 1_000;
const STATUSES: Partial<Record<StreamBusErrorCode, number>> = {
  INVALID_CONFIG: 400,
  INVALID_RANGE: 400,
  NOT_FOUND: 404,
  REDIS_UNAVAILABLE: 503,
  ARCHIVE_UNAVAILABLE: 503,
  KEYS_UNAVAILABLE: 503,
  TIMEOUT: 503,
  CLOSED: 503,
};

/** Answers the dashboard's requests, whichever server has received them. */
export class Dashboard {
  /** By call name: a recent answer, shared by all open pages for a second. */
  private readonly shared = new Map<string, { answer: Promise<HttpAnswer>; untilMs: number }>();

  constructor(
    private readonly admin: BusAdmin,
    private readonly access: Access,
  ) {}

  /** The page holds no data, so it is served without a token. It asks the user for one. */
  page(): HttpAnswer {
    return answer(200, 'text/html', renderPage(this.access.readOnly ?? false));
  }

  /** The input is JSON in the query's `input`, so that nothing depends on the application's body parser. */
  async call(name: string, request: HttpRequest): Promise<HttpAnswer> {
    const { method, url = '', headers } = request;
    const { token, readOnly } = this.access;
    if (isCrossSite(headers)) return refusal(403, 'CROSS_SITE', 'The dashboard answers only its own page.');
    if (token !== undefined && !carriesToken(headers, token)) {
      return refusal(401, 'TOKEN_NEEDED', "Send the dashboard's token in the header X-Streambus-Token.");
    }
    if (!Object.hasOwn(endpoints, name)) return refusal(404, 'NOT_FOUND', 'The dashboard has no such call.');
    const endpoint = endpoints[name as keyof typeof endpoints] as Endpoint;
    const wanted = endpoint.kind === 'read' || endpoint.kind === 'shared' ? 'GET' : 'POST';
    if (method !== wanted) return refusal(405, 'WRONG_METHOD', `This call takes ${wanted}.`);
    if (readOnly && method !== 'GET') return refusal(403, 'READ_ONLY', 'This dashboard is read-only.');
    const run = async (admin: BusAdmin) =>
      answer(200, 'application/json', JSON.stringify((await endpoint.run(admin, inputOf(url))) ?? null));
    if (endpoint.kind === 'change') return this.change(request, run);
    const read = () => run(this.admin).catch(refusalOf);
    return endpoint.kind === 'shared' && isEmpty(url) ? this.share(name, read) : read();
  }

  private async change(request: HttpRequest, run: (admin: BusAdmin) => Promise<HttpAnswer>): Promise<HttpAnswer> {
    const { 'x-streambus-request': requestId, 'x-streambus-reason': reason = '' } = request.headers;
    const make = async () => {
      const actor = { user: await this.access.userOf?.(request as never), reason: decodeURIComponent(String(reason)) };
      return run(this.admin.through('dashboard').as(actor)).finally(() => this.shared.clear());
    };
    if (typeof requestId !== 'string') return make().catch(refusalOf);
    const first = await onceFor(this.admin.env, requestId, () => make().catch(refusalOf)).catch(refusalOf);
    return first ?? refusal(409, 'UNDER_WAY', 'This change has begun, and has not been seen to end.');
  }

  private share(name: string, read: () => Promise<HttpAnswer>): Promise<HttpAnswer> {
    const { clock } = this.admin.env;
    const last = this.shared.get(name);
    if (last && clock.now() < last.untilMs) return last.answer;
    const next = { answer: read().finally(() => (next.untilMs = clock.now() + SHARED_MS)), untilMs: Infinity };
    this.shared.set(name, next);
    return next.answer;
  }
}

function isEmpty(url: string): boolean {
  return (URL.parse(url, 'http://localhost')?.searchParams.get('input') ?? '{}') === '{}';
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
