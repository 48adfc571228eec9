import type { endpoints } from '../src/dashboard/endpoints.js';

type Endpoints = typeof endpoints;
export type Call = keyof Endpoints;
export type Input<Name extends Call> = Parameters<Endpoints[Name]['run']>[1];
export type Output<Name extends Call> = Awaited<ReturnType<Endpoints[Name]['run']>>;

export type Status = Output<'status'>;
export type Group = Status['groups'][number];
export type Diagnosis = Output<'doctor'>;
export type Finding = Diagnosis['findings'][number];
export type Projection = Status['projections'][number];

const TOKEN = 'streambus-token';
const TIMEOUT_MS = 30_000;
const [RESENDS, RESEND_MS] = [10, 1_000];
const base = `${location.origin}${location.pathname.replace(/\/$/, '')}/api`;
/** Fires after each change, and each sign-in. */
export const changes = new EventTarget();

export const readOnly = document.body.dataset.readOnly === 'true';

export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function signIn(token: string): void {
  sessionStorage.setItem(TOKEN, token);
  changes.dispatchEvent(new Event('change'));
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function read<Name extends Call>(name: Name, input: Input<Name>): Promise<Output<Name>> {
  return request(name, input);
}

/** Has a pod work something out, which changes nothing. */
export function preview<Name extends Call>(name: Name, input: Input<Name>): Promise<Output<Name>> {
  return request(name, input, {});
}

/** A lost reply is asked for again under the same ID, for which the server acts only once. */
export async function change<Name extends Call>(name: Name, input: Input<Name>, reason: string): Promise<Output<Name>> {
  // A page on plain HTTP has no randomUUID.
  const id = crypto.getRandomValues(new Uint32Array(4)).join('-');
  try {
    for (let resends = 0; resends <= RESENDS; resends++) {
      try {
        return await request(name, input, {
          'x-streambus-request': id,
          'x-streambus-reason': encodeURIComponent(reason.toWellFormed()),
        });
      } catch (error) {
        if (!['UNREACHABLE', 'UNDER_WAY'].includes((error as ApiError).code)) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, RESEND_MS));
    }
    throw new ApiError(
      'UNKNOWN',
      'No answer has come, so this may or may not have been done. Look before you repeat it.',
    );
  } finally {
    changes.dispatchEvent(new Event('change'));
  }
}

/** With `posted`, which are further headers, it is a POST. */
async function request<Name extends Call>(
  name: Name,
  input: Input<Name>,
  posted?: Record<string, string>,
): Promise<Output<Name>> {
  const url = `${base}/${name}?input=${encodeURIComponent(JSON.stringify(input))}`;
  const headers = {
    'x-streambus-token': sessionStorage.getItem(TOKEN) ?? '',
    ...posted,
  };
  const unreachable = () => {
    throw new ApiError('UNREACHABLE', "The dashboard's server does not answer.");
  };
  const response = await fetch(url, {
    method: posted ? 'POST' : 'GET',
    headers,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(unreachable);
  if (response.status === 502 || response.status === 504) unreachable();
  if (response.ok) return (await response.json().catch(unreachable)) as Output<Name>;
  // A guard or a proxy refuses in its own way.
  const body = (await response.json().catch(() => ({}))) as { error?: Partial<ApiError> };
  throw new ApiError(body.error?.code ?? 'REFUSED', body.error?.message ?? `The server answered ${response.status}.`);
}
