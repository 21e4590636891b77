type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `exactly<T>()(value)` compiles only if the value's type is T itself: not wider, not narrower, and not `any`. */
export declare function exactly<Wanted>(): <Got>(
  value: Got,
  ...proof: Same<Got, Wanted> extends true ? [] : [never]
) => void;
