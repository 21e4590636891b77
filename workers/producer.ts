import { ProducerSlots } from '../lib/pipeline/worker/slots.ts';
import { serve } from '../lib/pipeline/worker/thread.ts';

serve((context) => new ProducerSlots(context));
