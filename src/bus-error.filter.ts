import { type ArgumentsHost, Catch, HttpException, HttpStatus } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { StreamBusError, type StreamBusErrorCode } from 'nestjs-streambus';

const STATUSES: Partial<Record<StreamBusErrorCode, HttpStatus>> = {
  INVALID_EVENT: HttpStatus.BAD_REQUEST,
  INVALID_RANGE: HttpStatus.BAD_REQUEST,
  EVENT_TOO_LARGE: HttpStatus.PAYLOAD_TOO_LARGE,
  DUPLICATE_CONFLICT: HttpStatus.CONFLICT,
  VERSION_CONFLICT: HttpStatus.CONFLICT,
  TIMEOUT: HttpStatus.SERVICE_UNAVAILABLE,
  REDIS_UNAVAILABLE: HttpStatus.SERVICE_UNAVAILABLE,
  ARCHIVE_UNAVAILABLE: HttpStatus.SERVICE_UNAVAILABLE,
  CLOSED: HttpStatus.SERVICE_UNAVAILABLE,
};

/** Tells a client whether to correct its request or to send it again. Any other error is a plain 500. */
@Catch(StreamBusError)
export class BusErrorFilter extends BaseExceptionFilter {
  override catch(error: StreamBusError, host: ArgumentsHost): void {
    const { code, message } = error;
    const status = STATUSES[code];
    super.catch(status ? new HttpException({ code, message }, status) : error, host);
  }
}
