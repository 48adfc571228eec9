import { type ArgumentsHost, Catch, HttpException, HttpStatus, Logger } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { StreamBusError } from '../core/errors.js';

const RETRY_AFTER_SECONDS = '1';

/**
 * Maps the bus's errors to HTTP statuses: 400 for bad input, 409 for a conflict, 413 for an event that is too large,
 * 503 with `Retry-After` for a temporary failure, and otherwise 500. Only 400 and 409 show the error's message. Provide
 * it as `APP_FILTER`, or name the class in `@UseFilters`.
 */
@Catch(StreamBusError)
export class StreamBusExceptionFilter extends BaseExceptionFilter {
  private readonly log = new Logger(StreamBusExceptionFilter.name);

  /** Called by Nest. Outside HTTP it rethrows the error. */
  override catch(error: StreamBusError, host: ArgumentsHost): void {
    if (host.getType() !== 'http') throw error;
    const statusCode = statusOf(error);
    if (statusCode === undefined) return super.catch(error, host);
    const { code, message, path } = error;
    const hidden = HIDDEN_MESSAGES[statusCode];
    if (statusCode === HttpStatus.SERVICE_UNAVAILABLE) {
      this.log.warn(`${code}: ${message}`);
      const [adapter, response] = [
        this.applicationRef ?? this.httpAdapterHost!.httpAdapter,
        host.switchToHttp().getResponse<unknown>(),
      ];
      if (!adapter.isHeadersSent(response)) adapter.setHeader(response, 'Retry-After', RETRY_AFTER_SECONDS);
    }
    const body = hidden ? { statusCode, code, message: hidden } : { statusCode, code, message, path };
    super.catch(new HttpException(body, statusCode), host);
  }
}

const HIDDEN_MESSAGES: Partial<Record<HttpStatus, string>> = {
  [HttpStatus.PAYLOAD_TOO_LARGE]: 'Payload Too Large',
  [HttpStatus.SERVICE_UNAVAILABLE]: 'Service Unavailable',
};

/** Undefined for a fault of the server's own. */
function statusOf({ code, reason, path }: StreamBusError): HttpStatus | undefined {
  switch (code) {
    case 'INVALID_EVENT':
      return reason === 'stored' ? undefined : HttpStatus.BAD_REQUEST;
    case 'INVALID_RANGE':
      return HttpStatus.BAD_REQUEST;
    case 'INVALID_CONFIG':
      if (reason === 'topic-moved') return HttpStatus.SERVICE_UNAVAILABLE;
      return reason === 'bad-option' && path ? HttpStatus.BAD_REQUEST : undefined;
    case 'VERSION_CONFLICT':
    case 'DUPLICATE_CONFLICT':
      return HttpStatus.CONFLICT;
    case 'EVENT_TOO_LARGE':
      return HttpStatus.PAYLOAD_TOO_LARGE;
    case 'REDIS_UNAVAILABLE':
      return reason === 'command-failed' ? undefined : HttpStatus.SERVICE_UNAVAILABLE;
    case 'TIMEOUT':
    case 'REDIS_BEHIND':
    case 'ARCHIVE_UNAVAILABLE':
    case 'KEYS_UNAVAILABLE':
    case 'CLOSED':
      return HttpStatus.SERVICE_UNAVAILABLE;
    default:
      return undefined;
  }
}
