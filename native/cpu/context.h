// Switching between stacks by hand: swapcontext makes a system call each time.
#pragma once

// For any function that may be switched away from or abandoned. Sanitizers track one stack for each thread, and this
// keeps such frames out of their books.
#define PINRING_SWITCHES __attribute__((no_sanitize("address", "thread")))

extern "C" {

// Saves the caller's context in `*save`, and resumes `context`.
void pinringSwitch(void** save, void* context);

// Saves the caller's context in `*save`, and calls `function` on the stack that ends at `stackTop`, or on this one if
// that is null. Returns when `function` does, or when the context is resumed.
void pinringCall(void** save, void* stackTop, void (*function)(void*), void* argument);
}
