// Prometheus's text format. The services have counted everything already, so a client library would only print it.
import type { ServiceStats } from 'pinring';
import type { Reply } from './exchange.ts';
import type { Served } from './models.ts';

type Labels = Record<string, string | number>;
type Sample = [labels: Labels, value: number, suffix?: string];

const HEADERS = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };
const OUTCOMES = ['answered', 'failed', 'refused', 'cancelled'] as const;

function family(name: string, type: string, help: string, samples: Sample[]): string {
  const lines = samples.map(([labels, value, suffix = '']) => {
    const pairs = Object.entries(labels).map(([key, text]) => `${key}=${JSON.stringify(String(text))}`);
    return `${name}${suffix}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${value}\n`;
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join('')}`;
}

function inSeconds(model: string, { bounds, counts, count, sum }: ServiceStats['waitingMs']): Sample[] {
  let below = 0;
  const buckets = counts.map((each, at): Sample => {
    below += each;
    return [{ model, le: at < bounds.length ? bounds[at] / 1000 : '+Inf' }, below, '_bucket'];
  });
  return [...buckets, [{ model }, sum / 1000, '_sum'], [{ model }, count, '_count']];
}

export function metrics(models: readonly Served[], replies: ReadonlyMap<number, number>, heldBytes: number): Reply {
  const all = models.map(({ name, service }) => ({
    model: name,
    isReady: service.state === 'ready',
    ...service.stats(),
  }));
  const each = (value: (stats: (typeof all)[number]) => number) =>
    all.map((it): Sample => [{ model: it.model }, value(it)]);
  const byStatus = Array.from(replies, ([code, count]): Sample => [{ code }, count]);
  const calls = all.flatMap((it) => OUTCOMES.map((outcome): Sample => [{ model: it.model, outcome }, it[outcome]]));
  const [waiting, running] = (['waitingMs', 'runningMs'] as const).map((key) =>
    all.flatMap((it) => inSeconds(it.model, it[key])),
  );
  const families: Parameters<typeof family>[] = [
    ['pinring_http_responses_total', 'counter', 'Replies, by status.', byStatus],
    ['pinring_request_memory_bytes', 'gauge', 'What the requests under way hold.', [[{}, heldBytes]]],
    ['pinring_ready', 'gauge', 'Whether the model answers.', each((it) => Number(it.isReady))],
    ['pinring_queued_calls', 'gauge', 'Calls that wait.', each((it) => it.queued)],
    ['pinring_running_calls', 'gauge', 'Calls on the device.', each((it) => it.running)],
    ['pinring_calls_total', 'counter', 'Calls, by how they ended.', calls],
    ['pinring_restarts_total', 'counter', "Deaths of the model's process.", each((it) => it.restarts)],
    ['pinring_runs_total', 'counter', 'Batches that were run.', each((it) => it.runs)],
    ['pinring_rows_total', 'counter', 'Rows or texts in those.', each((it) => Math.round(it.runs * it.meanBatch))],
    ['pinring_wait_seconds', 'histogram', 'From a call until its run began.', waiting],
    ['pinring_run_seconds', 'histogram', 'From the beginning of a run until its result.', running],
    ['process_resident_memory_bytes', 'gauge', "Without the models' processes.", [[{}, process.memoryUsage.rss()]]],
  ];
  return { status: 200, headers: HEADERS, body: families.map((it) => family(...it)).join('') };
}
