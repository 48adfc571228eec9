import { expect, it } from '@jest/globals';
import { describeFailure } from '../../libs/streambus/src/core/reporting/failure.js';

it('gives the reason of a connection that failed at each of its addresses', () => {
  const refused = new AggregateError([new Error('connect ECONNREFUSED ::1:6379'), new Error('likewise')]);
  expect(describeFailure(refused).message).toBe('connect ECONNREFUSED ::1:6379');
  expect(describeFailure(new AggregateError([])).message).toBe('AggregateError');
});
