import { connect } from '../support/app.js';
import { logContract } from './contract.js';
import { openRedisLog } from './fixtures/redis-log.js';

logContract(() => openRedisLog(connect()));
