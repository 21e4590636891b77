import { ConsumerChunks } from '../lib/pipeline/worker/chunks.ts';
import { serve } from '../lib/pipeline/worker/thread.ts';

serve((context) => new ConsumerChunks(context));
