// A model's files, from a folder or from the Hugging Face Hub by way of its standard cache, which Python shares:
//
//   models--OWNER--NAME/refs/main              the commit that was current at the first download
//                       blobs/ETAG             a file's bytes, put there whole by a rename
//                       snapshots/COMMIT/FILE  a link to its blob
//                       .no_exist/COMMIT/FILE  an empty file, if the commit has no such file
//                       trees/COMMIT.json      a list of the commit's files, which only Python writes
//
// Hugging Face's client for JavaScript is not used. It asks a route that mirrors lack, needs the network for a cached
// file, writes no refs, and lets two downloads share one temporary file.
import { createHash, randomUUID } from 'node:crypto';
import { existsSync, lstatSync, readFileSync, statSync } from 'node:fs';
import { mkdir, readdir, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LONGEST_TIMER_MS } from '../clock.ts';
import { messageOf, PinringError } from '../errors.ts';

export interface Source {
  /** What opens it again, from any working directory. */
  name: string;
  folder: string;
  /** Whether a file that seems absent may only be missing from the cache. */
  isOffline?: boolean;
  /** Makes sure that a file such as `1_Pooling/config.json` is in the folder. Undefined if the model has none. */
  get(file: string): Promise<string | undefined>;
}

/** How far one file's download has come. */
export interface Progress {
  /** Its name in the model's repository. */
  file: string;
  /** Bytes so far. */
  loaded: number;
  /** Bytes in all, or 0 if the server does not say. */
  total: number;
}

export interface SourceOptions {
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
}

const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;
const COMMIT = /^[0-9a-f]{40}$/;
const MAX_REDIRECTS = 10;
/** A partial download that nothing has written to for this long was left by a process that was killed. */
const ABANDONED_MS = 3_600_000;

const failure = (message: string, cause?: unknown) =>
  new PinringError('MODEL_LOAD_FAILED', message, cause ? { cause } : {});
const readIfThere = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').trim() : '');
const expandHome = (path: string) => resolve(path.replace(/^~(?=\/|$)/, homedir()));

/** The variables of Python's huggingface_hub. */
function readEnvironment() {
  const { env } = process;
  const home = expandHome(env.HF_HOME || join(env.XDG_CACHE_HOME || '~/.cache', 'huggingface'));
  return {
    cache: expandHome(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, 'hub')),
    endpoint: (env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, ''),
    token: () => env.HF_TOKEN?.trim() || readIfThere(expandHome(env.HF_TOKEN_PATH || join(home, 'token'))),
    isOffline: /^(1|on|yes|true)$/i.test(env.HF_HUB_OFFLINE || env.TRANSFORMERS_OFFLINE || ''),
    silenceMs: Math.min(LONGEST_TIMER_MS, 1000 * (Number(env.HF_HUB_DOWNLOAD_TIMEOUT) || 30)),
  };
}

/** The names come from the model's own files, which anyone may have written. */
function pathIn(folder: string, file: string): string {
  if (file.startsWith('/') || /[\\\0]/.test(file) || file.split('/').includes('..')) {
    throw failure(`The model names the file ${JSON.stringify(file)}, which is outside its folder.`);
  }
  return join(folder, file);
}

function findInFolder(folder: string, file: string): string | undefined {
  const path = pathIn(folder, file);
  if (!existsSync(path)) {
    if (!existsSync(`${dirname(path)}/`) || !lstatSync(path, { throwIfNoEntry: false })) return undefined;
    throw failure(`${path} is a link to a file that is missing. Copy a folder of the Hub's cache with cp -rL.`);
  }
  const stats = statSync(path);
  if (!stats.isFile()) throw failure(`${path} is not a file.`);
  if (stats.size < 1024 && readIfThere(path).startsWith('version https://git-lfs.')) {
    throw failure(`${path} is only a Git LFS pointer. Install git-lfs, and run git lfs pull in ${folder}.`);
  }
  return path;
}

/** Has `write` make a temporary file, and renames that to `path`, so that no reader ever sees a part. */
async function place(path: string, blobs: string, write: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = join(blobs, `${randomUUID()}.pinring.incomplete`);
  await mkdir(blobs, { recursive: true });
  try {
    await write(temporary);
    await mkdir(dirname(path), { recursive: true });
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
}

async function removeAbandoned(blobs: string): Promise<void> {
  for (const name of await readdir(blobs)) {
    const stats = name.endsWith('.pinring.incomplete') && lstatSync(join(blobs, name), { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > ABANDONED_MS) await rm(join(blobs, name), { force: true });
  }
}

/** A file on the Hub. Its download starts when `chunks` is first read. */
interface Answer {
  commit: string;
  etag: string;
  total: number;
  chunks: AsyncIterable<Uint8Array>;
}

class HubSource implements Source {
  folder = '';
  private commit = '';
  /** Whether the endpoint has been seen to have that commit. */
  private hasCommit = false;
  private readonly environment = readEnvironment();
  readonly isOffline = this.environment.isOffline;
  readonly name: string;
  private readonly options: SourceOptions;
  private readonly root: string;
  private readonly blobs: string;

  constructor(name: string, options: SourceOptions) {
    this.name = name;
    this.options = options;
    this.root = join(this.environment.cache, `models--${name.replace('/', '--')}`);
    this.blobs = join(this.root, 'blobs');
  }

  /** A cached model stays at its commit, so that its vectors never change under an index that holds earlier ones. */
  async open(): Promise<Source> {
    const ref = join(this.root, 'refs/main');
    this.commit = readIfThere(ref);
    if (!COMMIT.test(this.commit)) {
      if (this.isOffline) throw this.notCached(this.name);
      const found = await this.request('main', 'config.json', async ({ commit }) => {
        if (!COMMIT.test(commit)) throw new Error('the answer names no commit, so this is not a Hub');
        this.commit = commit;
        this.hasCommit = true;
        await place(ref, this.blobs, (path) => writeFile(path, commit));
      });
      if (!found) throw failure(`There is no folder ${this.name}, and the Hub has no such model with a config.json.`);
    }
    this.folder = join(this.root, 'snapshots', this.commit);
    return this;
  }

  async get(file: string): Promise<string | undefined> {
    this.options.signal?.throwIfAborted();
    const path = pathIn(this.folder, file);
    if (existsSync(path)) return findInFolder(this.folder, file);
    const absent = join(this.root, '.no_exist', this.commit, file);
    const isListed = this.isListed(file);
    if (isListed === false || statSync(absent, { throwIfNoEntry: false })?.isFile()) return undefined;
    if (this.isOffline) {
      if (isListed) throw this.notCached(`${file} of ${this.name}`);
      // As in Python, what is cached is then taken for all that there is.
      return undefined;
    }
    if (await this.request(this.commit, file, (answer) => this.save(file, answer)))
      return findInFolder(this.folder, file);
    // A mirror that lacks the whole commit answers 404 too, and a file wrongly marked as absent would stay so.
    this.hasCommit ||= await this.request(this.commit, 'config.json', async () => {});
    if (!this.hasCommit) throw this.lostCommit();
    // In a cache that cannot be written to, the Hub is asked again next time.
    await place(absent, this.blobs, (temporary) => writeFile(temporary, '')).catch(() => {});
    return undefined;
  }

  /** Undefined if there is no list to go by. */
  private isListed(file: string): boolean | undefined {
    try {
      const { format_version, files } = JSON.parse(readIfThere(join(this.root, 'trees', `${this.commit}.json`)));
      return format_version === 1 ? Object.hasOwn(files, join(file)) : undefined;
    } catch {
      return undefined;
    }
  }

  private notCached(what: string): PinringError {
    return failure(
      `${what} is not in ${this.environment.cache}, and HF_HUB_OFFLINE is set. Load it once without that.`,
    );
  }

  private async save(file: string, { etag, total, chunks }: Answer): Promise<void> {
    const { onProgress } = this.options;
    if (!/^[\w-]+$/.test(etag)) throw new Error('the answer has no usable ETag');
    async function* checked() {
      const hash = createHash('sha256');
      let loaded = 0;
      onProgress?.({ file, loaded, total });
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
        loaded += chunk.length;
        onProgress?.({ file, loaded, total });
      }
      // The ETag of a large file is its SHA-256.
      const isDamaged = (total > 0 && loaded !== total) || (etag.length === 64 && hash.digest('hex') !== etag);
      if (isDamaged) throw new Error('it arrived damaged');
    }
    const blob = join(this.blobs, etag);
    if (!existsSync(blob)) {
      await place(blob, this.blobs, async (temporary) => {
        await removeAbandoned(this.blobs);
        await writeFile(temporary, checked(), { flush: true });
      });
    }
    const path = join(this.folder, file);
    await place(path, this.blobs, (temporary) => symlink(relative(dirname(path), blob), temporary));
  }

  /** Hands the file to `use`, and ends any transfer when that returns. False if there is no such file. */
  private async request(revision: string, file: string, use: (answer: Answer) => Promise<void>): Promise<boolean> {
    const { endpoint, silenceMs } = this.environment;
    // The message leaves the value out, since it may hold a password.
    if (!/^https?:\/\/[^/@]+(\/|$)/i.test(endpoint))
      throw failure('HF_ENDPOINT must start with https:// or http://, and hold no password. A token goes in HF_TOKEN.');
    const stop = new AbortController();
    const signal = AbortSignal.any([stop.signal, ...(this.options.signal ? [this.options.signal] : [])]);
    const timer = setTimeout(() => stop.abort(new Error(`nothing came for ${silenceMs / 1000} s`)), silenceMs);
    try {
      const path = join(file).split('/').map(encodeURIComponent).join('/');
      const url = new URL(`${endpoint}/${this.name}/resolve/${revision}/${path}`);
      const { status, headers } = await this.follow('HEAD', url, signal);
      const code = headers.get('x-error-code') ?? 'EntryNotFound';
      if (status === 404 && code === 'EntryNotFound') return false;
      if (status >= 400) throw this.refusal(status, code);
      const download = () => this.follow('GET', url, signal);
      async function* chunks() {
        const response = await download();
        if (response.status !== 200) throw new Error(`the server answered ${response.status}`);
        for await (const chunk of response.body ?? []) {
          timer.refresh();
          yield chunk;
        }
      }
      const isWhole = status === 200 && !headers.has('content-encoding');
      await use({
        commit: headers.get('x-repo-commit') ?? '',
        etag: (headers.get('x-linked-etag') ?? headers.get('etag') ?? '').replace(/^W\/|"/g, ''),
        total: Number(headers.get('x-linked-size') ?? (isWhole ? headers.get('content-length') : 0)),
        chunks: chunks(),
      });
      return true;
    } catch (error) {
      this.options.signal?.throwIfAborted();
      if (error instanceof PinringError) throw error;
      const reason = messageOf(stop.signal.reason ?? (error as Error | null)?.cause ?? error);
      const remedy = this.folder
        ? 'Try again, or set HF_HUB_OFFLINE=1 if all of it is cached'
        : 'Try again, or name a folder';
      throw failure(`${file} of ${this.name} could not be downloaded (${reason}). ${remedy}.`, error);
    } finally {
      clearTimeout(timer);
      stop.abort();
    }
  }

  /** Follows redirects. For HEAD it stops at one to another host, since the Hub describes a large file in that one. */
  private async follow(method: 'HEAD' | 'GET', start: URL, signal: AbortSignal): Promise<Response> {
    const token = this.environment.token();
    if (!/^[!-~]*$/.test(token))
      throw failure('The Hugging Face token has a space or another character that none has.');
    for (let url = start, hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const isHub = url.origin === start.origin;
      const headers = { 'accept-encoding': 'identity', ...(isHub && token && { authorization: `Bearer ${token}` }) };
      const response = await fetch(url, { method, headers, signal, redirect: 'manual' });
      const location = response.status >= 300 && response.status < 400 && response.headers.get('location');
      if (!location) return response;
      url = new URL(location, url);
      if (method === 'HEAD' && url.origin !== start.origin && response.headers.has('x-repo-commit')) return response;
      await response.body?.cancel();
    }
    throw new Error('too many redirects');
  }

  private lostCommit(): PinringError {
    const remedy = `Remove ${this.root} to get the current one, or check HF_ENDPOINT.`;
    return failure(`The Hub does not have the cached version of ${this.name}. ${remedy}`);
  }

  private refusal(status: number, code: string): Error {
    if (code === 'RevisionNotFound' && this.folder) return this.lostCommit();
    if (![401, 403, 404].includes(status)) return new Error(`the server answered ${status}`);
    const remedy = 'Check the name. For a private or gated model, set HF_TOKEN to a token that may read it.';
    return failure(`There is no folder ${this.name}, and the Hub does not give that model (${status}). ${remedy}`);
  }
}

/** `source` is a folder, or else the name of a model on the Hub. */
export async function openSource(source: string | URL, options: SourceOptions = {}): Promise<Source> {
  options.signal?.throwIfAborted();
  if (!(source instanceof URL) && (typeof source !== 'string' || source === '')) {
    throw new TypeError('The source must be a folder, or the name of a model on the Hugging Face Hub.');
  }
  const folder = resolve(source instanceof URL ? fileURLToPath(source) : source);
  if (existsSync(folder)) {
    if (!statSync(folder).isDirectory()) throw failure(`${folder} is a file. Name the folder that has config.json.`);
    return { name: folder, folder, get: async (file) => findInFolder(folder, file) };
  }
  if (source instanceof URL || !HUB_NAME.test(source) || /--|\.\./.test(source)) {
    const example = 'sentence-transformers/all-MiniLM-L6-v2';
    throw failure(`There is no folder ${folder}. A model on the Hub is named with its owner, as in ${example}.`);
  }
  return new HubSource(source, options).open();
}
