import {
  type CanActivate,
  Controller,
  type DynamicModule,
  Get,
  Inject,
  Module,
  type ModuleMetadata,
  Post,
  Req,
  Res,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { z } from 'zod';
import { configError } from '../core/errors.js';
import { callback, parseOptions } from '../core/options.js';
import { BusAdmin } from '../ops/bus-admin.js';
import { tokenSchema } from './access.js';
import { type Access, Dashboard, type HttpAnswer, type HttpRequest } from './dashboard.js';
import { finalSlashModule } from './final-slash.module.js';

/** Where the dashboard is mounted, and who may use it. One of `guards`, `token` and `unprotected` is required. */
export interface StreamBusDashboardOptions {
  /** Where the dashboard is mounted, below the application's global prefix. Default `'streambus'`. */
  path?: string;
  /** Guards for the page and each of its API calls, as with `@UseGuards`. */
  guards?: (Type<CanActivate> | CanActivate)[];
  /** Modules that export what the guards inject. */
  imports?: ModuleMetadata['imports'];
  /** Decorators for the dashboard's controller, such as the `Roles('ops')` or `Public()` that a guard reads. */
  decorators?: ClassDecorator[];
  /** A secret of 16 or more ASCII characters, which the page asks for. */
  token?: string;
  /** Set to `true` to declare that something else, such as a global guard or a proxy, controls access. */
  unprotected?: boolean;
  /**
   * Returns the user name that the audit log records for a change, such as `request.user.email` after your guard.
   * Without this option, no user is recorded.
   */
  // oxlint-disable-next-line typescript/no-explicit-any
  userOf?(this: void, request: any): string | undefined | Promise<string | undefined>;
  /** Refuses every change. Payloads are still shown. Default `false`. */
  readOnly?: boolean;
  /** Shows personal fields, decrypted with the application's key store, instead of `[hidden]`. Default `false`. */
  showPersonalData?: boolean;
}

/** What the responses of Express and Fastify have in common. */
interface Reply {
  status(code: number): Reply;
  header(name: string, value: string): Reply;
  send(body: string): unknown;
}

type Request = HttpRequest & { params: { call: string } };

const guard = z.custom<Type<CanActivate> | CanActivate>(
  (value) => typeof value === 'function' || typeof (value as Partial<CanActivate> | null)?.canActivate === 'function',
  { error: 'expected a guard' },
);

const optionsSchema = z.strictObject({
  path: z
    .string()
    .regex(/^[\w./~-]*$/, { error: 'expected a path such as "admin/bus"' })
    .default('streambus'),
  guards: z.array(guard).default([]),
  imports: z.custom<ModuleMetadata['imports']>(Array.isArray, { error: 'expected a list of modules' }).optional(),
  decorators: z.array(callback<ClassDecorator>()).default([]),
  token: tokenSchema.optional(),
  unprotected: z.boolean().optional(),
  userOf: callback<NonNullable<Access['userOf']>>().optional(),
  readOnly: z.boolean().optional(),
  showPersonalData: z.boolean().optional(),
});

/** Mounts the dashboard in an application on Express or Fastify. Import it beside `StreamBusModule`. */
@Module({})
export class StreamBusDashboardModule {
  /** Fails with `INVALID_CONFIG` for a bad option, or if nothing protects the dashboard. */
  static forRoot(options: StreamBusDashboardOptions): DynamicModule {
    const settings = parseOptions(optionsSchema, options ?? {}, 'StreamBusDashboardModule');
    const { path, guards, imports, decorators, token, unprotected, readOnly, userOf } = settings;
    if (guards.length === 0 && token === undefined && !unprotected) {
      throw configError(
        'bad-option',
        'StreamBusDashboardModule would let anyone read payloads and discard events. Give it "guards" or a "token", or "unprotected: true" if something else keeps strangers out.',
      );
    }

    @Controller({ path, version: VERSION_NEUTRAL })
    @UseGuards(...guards)
    class StreamBusDashboardController {
      private readonly dashboard: Dashboard;

      constructor(@Inject(BusAdmin) admin: BusAdmin) {
        this.dashboard = new Dashboard(
          settings.showPersonalData ? new BusAdmin({ ...admin.env, reveals: true }) : admin,
          { token, readOnly, userOf },
        );
      }

      @Get()
      page(@Res() reply: Reply): void {
        send(reply, this.dashboard.page());
      }

      @Get('api/:call')
      async read(@Req() request: Request, @Res() reply: Reply): Promise<void> {
        send(reply, await this.dashboard.call(request.params.call, request));
      }

      @Post('api/:call')
      change(@Req() request: Request, @Res() reply: Reply): Promise<void> {
        return this.read(request, reply);
      }
    }
    for (const decorate of decorators) decorate(StreamBusDashboardController);

    return {
      module: StreamBusDashboardModule,
      imports: [...(imports ?? []), finalSlashModule(path)],
      controllers: [StreamBusDashboardController],
    };
  }
}

function send(reply: Reply, { status, headers, body }: HttpAnswer): void {
  for (const [name, value] of Object.entries(headers)) reply.header(name, value);
  reply.status(status).send(body);
}
