// In the order of native/media/reason.h.

/** What each number in a decoder's `reasons` says about its file. */
export const decodeReasons = Object.freeze([
  'decoded',
  'neither JPEG nor binary PPM',
  'cut short',
  'damaged',
  'of an unsupported kind',
  'too large',
] as const);
