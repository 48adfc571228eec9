import type { Provider } from '@nestjs/common';
import { Projections } from '../projecting/projections.js';
import { Projectors } from '../projecting/projectors.js';

export const projectingProviders: Provider[] = [Projectors, Projections];
