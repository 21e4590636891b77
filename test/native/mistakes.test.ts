import { internals } from 'pinring';
import { beforeAll, describe, expect, test } from 'vitest';
import { runScript } from '../support/index.ts';

let seen = null;

beforeAll(async () => {
  const ran = await runScript(new URL('./mistakes.child.ts', import.meta.url), [], { env: { PINRING_INSPECT: '1' } });
  expect([ran.status, ran.signal], ran.stderr).toEqual([0, null]);
  seen = JSON.parse(ran.stdout);
});

describe('host functions', () => {
  test("a pipeline's make no driver call", () => {
    expect(seen.afterPipelines.hostFunctionsReturned).toBeGreaterThan(200);
    expect(seen.afterPipelines.callsInHostFunctions).toBe(0);
  });

  test('one that calls the driver is refused, and seen', () => {
    expect(Object.values(seen.answers)).toEqual(new Array(6).fill('CUDA_ERROR_NOT_PERMITTED'));
    expect(seen.afterCalling.callsInHostFunctions).toBe(6);
  });

  test('one returns while every JavaScript thread is blocked', () => {
    expect(seen.outstanding).toEqual([1, 0]);
  });

  test('all are the same native function, whatever the job', () => {
    expect(seen.afterPipelines.hostFunctionKinds).toBe(1);
  });
});

describe('page-locking', () => {
  test('the driver counts every slot and pinned() array as locked, and other shared memory as not', () => {
    expect(seen.slots).toEqual(new Array(8).fill(true));
    expect(seen.others).toEqual({ pinned: true, plain: false });
  });

  test('failing to register the input or the output slots rejects pipeline()', () => {
    expect(seen.refusals).toEqual(new Array(2).fill({ code: 'OUT_OF_MEMORY', cudaError: 'CUDA_ERROR_OUT_OF_MEMORY' }));
  });

  test('pipeline() outlives one such failure', () => {
    expect(seen.survived).toBe('registerHost');
  });
});

test.skipIf(process.env.PINRING_INSPECT === '1')('the inspector is absent unless asked for', () => {
  expect(Object.keys(internals.addon()).filter((name) => name.startsWith('inspect'))).toEqual([]);
});
