// The kinds of worker. A new kind is a row here, a loop, and an entry point in workers/.
import consumerSource from 'worker:consumer';
import finisherSource from 'worker:finisher';
import producerSource from 'worker:producer';
import { ConsumerLoop } from '../../consumer/loop.ts';
import { FinisherLoop } from '../../finisher/loop.ts';
import { ProducerLoop } from '../../producer/loop.ts';
import type { LoopType, Role } from '../../shared/messages.ts';

/** The script of each kind's thread, and its loop for a job that runs on the application's thread. */
export const ROLES: Readonly<Record<Role, { source: string; Loop: LoopType }>> = {
  producer: { source: producerSource, Loop: ProducerLoop },
  consumer: { source: consumerSource, Loop: ConsumerLoop },
  finisher: { source: finisherSource, Loop: FinisherLoop },
};
