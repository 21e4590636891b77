// Runs reference.py. PINRING_TEST_PYTHON names the Python to use in place of python3.
import { execFile, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const python = process.env.PINRING_TEST_PYTHON ?? 'python3';

/** Ids need `transformers`. Vectors and scores need `sentence_transformers`. */
export function pythonHas(module: string): boolean {
  return spawnSync(python, ['-c', `import importlib.util as u; exit(not u.find_spec('${module}'))`]).status === 0;
}

/** A Float32Array of all the vectors or scores. Ids are as reference.py says. */
export async function reference(kind: 'vectors' | 'scores' | 'ids', model: string, inputs, flags: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), 'pinring-test-'));
  const [input, output] = [join(folder, 'input.json'), join(folder, 'output')];
  try {
    writeFileSync(input, JSON.stringify(inputs));
    const script = fileURLToPath(new URL('reference.py', import.meta.url));
    await promisify(execFile)(python, [script, kind, model, input, output, ...flags]);
    const bytes = readFileSync(output);
    return kind === 'ids' ? JSON.parse(bytes.toString()) : new Float32Array(new Uint8Array(bytes).buffer);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** For each job, and each of its inputs, [ids, types, wasCut]. One run serves them all, since Python is slow to start. */
export function referenceIds(jobs: { model: string; maxTokens: number; lowerCase?: boolean; inputs: unknown[] }[]) {
  return reference('ids', '-', jobs);
}
