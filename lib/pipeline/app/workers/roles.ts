// The kinds of worker. A new kind is a row here, a loop, and an entry point in workers/.
import consumerSource from 'worker:consumer';
import finisherSource from 'worker:finisher';
import producerSource from 'worker:producer';
import type { ErrorCode } from '../../../errors.ts';
import { ConsumerLoop } from '../../consumer/loop.ts';
import { FinisherLoop } from '../../finisher/loop.ts';
import { ProducerLoop } from '../../producer/loop.ts';
import type { LoopType, Role } from '../../shared/messages.ts';

export interface RoleInfo {
  /** The script of its thread. */
  readonly source: string;
  /** Its loop, for a job that runs on the application's thread. */
  readonly Loop: LoopType;
  readonly failureCode: ErrorCode;
  /** Whether each has its own entry in the pipeline's devices. The others use the first. */
  readonly hasOwnDevice: boolean;
  /** Whether close() waits for its function's value for as long as that takes. If not, close() aborts its signal. */
  readonly isAwaited: boolean;
}

export const ROLES: Readonly<Record<Role, RoleInfo>> = {
  producer: {
    source: producerSource,
    Loop: ProducerLoop,
    failureCode: 'PRODUCER_FAILED',
    hasOwnDevice: false,
    isAwaited: false,
  },
  consumer: {
    source: consumerSource,
    Loop: ConsumerLoop,
    failureCode: 'CONSUMER_FAILED',
    hasOwnDevice: true,
    isAwaited: true,
  },
  finisher: {
    source: finisherSource,
    Loop: FinisherLoop,
    failureCode: 'FINISHER_FAILED',
    hasOwnDevice: false,
    isAwaited: false,
  },
};
