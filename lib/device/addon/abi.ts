// The numbers that JavaScript and the addon must agree on. The Makefile turns this file into the header abi.h, so it
// may hold only comments and `export const NAME = expression;`.

/** A GPU's number is its ordinal plus this. A CPU device's is its ordinal. */
export const FIRST_GPU = 1000;

export const PRIORITY_LOW = 0;
export const PRIORITY_NORMAL = 1;
export const PRIORITY_HIGH = 2;

// A wait's comparison, as CUDA numbers them, and after them a write.
export const COMPARE_GEQ = 0;
export const COMPARE_EQ = 1;
export const COMPARE_AND = 2;
export const COMPARE_NOR = 3;
export const WORD_WRITE = 4;

// A stream memory operation is this many 64-bit integers.
export const WORD_TARGET = 0;
export const WORD_OFFSET = 1;
export const WORD_BYTES = 2;
export const WORD_COMPARE = 3;
export const WORD_VALUE = 4;
export const WORD_FIELDS = 5;

// A launch in the scratch: the packed arguments, and then these Float64 places.
export const MAX_ARGUMENT_BYTES = 32764;
export const LAUNCH_STREAM = (MAX_ARGUMENT_BYTES + 4) / 8;
export const LAUNCH_KERNEL = LAUNCH_STREAM + 1;
export const LAUNCH_GRID = LAUNCH_KERNEL + 1;
export const LAUNCH_BLOCK = LAUNCH_GRID + 3;
export const LAUNCH_SHARED_BYTES = LAUNCH_BLOCK + 3;
export const LAUNCH_COOPERATIVE = LAUNCH_SHARED_BYTES + 1;
export const LAUNCH_MAY_HOLD_ADDRESS = LAUNCH_COOPERATIVE + 1;
export const LAUNCH_ARGUMENT_BYTES = LAUNCH_MAY_HOLD_ADDRESS + 1;
export const LAUNCH_POINTER_COUNT = LAUNCH_ARGUMENT_BYTES + 1;
export const LAUNCH_POINTERS = LAUNCH_POINTER_COUNT + 1;

// Each of a launch's pointers. The array 0 stands for the next pinned view among the call's own arguments.
export const POINTER_ARRAY = 0;
export const POINTER_OFFSET = 1;
export const POINTER_PLACE = 2;
export const POINTER_ACCESS = 3;
export const POINTER_BYTES = 4;
export const POINTER_FIELDS = 5;

export const ACCESS_READ = 0;
/** A read of elements that are wide enough to be addresses, through which the kernel might write. */
export const ACCESS_READ_ADDRESSES = 1;
export const ACCESS_WRITE = 2;
/** A write in which the old contents have no part. */
export const ACCESS_OVERWRITE = 3;

// A range of a consumer's slots in the scratch.
export const RANGE_SLOT = 0;
export const RANGE_OFFSET = 1;
export const RANGE_BYTES = 2;
export const RANGE_FIELDS = 3;

// What a consumer says of a burst, as bits.
export const BURST_TIMED = 1;
/** The device has nothing else of this consumer's to do. */
export const BURST_IDLE = 2;
/** It is idle, and the burst is small: one stream is then quickest. */
export const BURST_ALONE = 4;
/** It is a whole group of slots, which will come again together. */
export const BURST_WHOLE_GROUP = 8;
/** The stream writes the release's counter itself, and calls no host function. */
export const BURST_POLLED = 16;

/** Every array's allocation starts at a multiple of this. */
export const ALLOCATION_ALIGNMENT = 256;
