// Runs reference.py. PINRING_TEST_PYTHON names the Python to use in place of python3.
import { execFile, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const python = process.env.PINRING_TEST_PYTHON ?? 'python3';
const script = fileURLToPath(new URL('reference.py', import.meta.url));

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
    await promisify(execFile)(python, [script, kind, model, input, output, ...flags]);
    const bytes = readFileSync(output);
    return kind === 'ids' ? JSON.parse(bytes.toString()) : new Float32Array(new Uint8Array(bytes).buffer);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** For each job, and each of its inputs, [ids, types, wasCut]. One run serves them all, since Python is slow to start. */
export async function referenceIds(
  jobs: { model: string; maxTokens: number; lowerCase?: boolean; inputs: unknown[] }[],
) {
  // Kept between runs, under a name that comes from all that Python reads.
  const hash = createHash('sha256').update(readFileSync(script));
  for (const { model, maxTokens, lowerCase, inputs } of jobs) {
    hash.update(JSON.stringify([maxTokens, lowerCase, inputs]));
    for (const file of readdirSync(model).sort()) hash.update(file).update(readFileSync(join(model, file)));
  }
  const name = `../../build/references/ids-${hash.digest('hex').slice(0, 12)}.json`;
  const path = fileURLToPath(new URL(name, import.meta.url));
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.partial`, JSON.stringify(await reference('ids', '-', jobs)));
    renameSync(`${path}.partial`, path);
  }
  return JSON.parse(readFileSync(path, 'utf8'));
}
