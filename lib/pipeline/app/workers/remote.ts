// The proxies through which the application calls a job's other exports.

export type Caller = (path: string[], args?: unknown[]) => Promise<unknown>;

/** An object whose properties can be called or awaited, wherever `call` leads at that time. */
export function remote(call: Caller, path: string[] = []): object {
  return new Proxy(path.length ? () => {} : {}, {
    get(_target, key) {
      if (typeof key === 'symbol' || (key === 'then' && path.length === 0)) return undefined;
      if (key !== 'then' && key !== 'catch' && key !== 'finally') return remote(call, [...path, key]);
      return (...handlers: never[]) => (call(path)[key] as (...args: never[]) => unknown)(...handlers);
    },
    apply: (_target, _self, args) => call(path, args),
  });
}
