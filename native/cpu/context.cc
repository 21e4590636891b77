#include "cpu/context.h"

// A context is a stack pointer, with the callee-saved registers and the return address above it.
#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl pinringSwitch, pinringCall
  .hidden pinringSwitch, pinringCall
  .type pinringSwitch, @function
  .type pinringCall, @function
  .macro pinring_save
    .irp register, rbp, rbx, r12, r13, r14, r15
      pushq %\register
    .endr
    movq %rsp, (%rdi)
  .endm

  .p2align 4
pinringCall:
  pinring_save
  movq %rsp, %rbx
  testq %rsi, %rsi
  cmovnz %rsi, %rsp
  andq $-16, %rsp
  movq %rcx, %rdi
  call *%rdx
  movq %rbx, %rsi
  jmp 1f
  .size pinringCall, . - pinringCall

  .p2align 4
pinringSwitch:
  pinring_save
1:
  movq %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
    popq %\register
  .endr
  ret
  .size pinringSwitch, . - pinringSwitch
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .globl pinringSwitch, pinringCall
  .hidden pinringSwitch, pinringCall
  .type pinringSwitch, %function
  .type pinringCall, %function
  .macro pinring_registers move
    \move x19, x20, [sp, #0]
    \move x21, x22, [sp, #16]
    \move x23, x24, [sp, #32]
    \move x25, x26, [sp, #48]
    \move x27, x28, [sp, #64]
    \move x29, x30, [sp, #80]
    \move d8, d9, [sp, #96]
    \move d10, d11, [sp, #112]
    \move d12, d13, [sp, #128]
    \move d14, d15, [sp, #144]
  .endm
  .macro pinring_save
    sub sp, sp, #160
    pinring_registers stp
    mov x19, sp
    str x19, [x0]
  .endm

  .p2align 4
pinringCall:
  pinring_save
  cmp x1, #0
  csel x1, x1, x19, ne
  and sp, x1, #-16
  mov x0, x3
  blr x2
  mov x1, x19
  b 1f
  .size pinringCall, . - pinringCall

  .p2align 4
pinringSwitch:
  pinring_save
1:
  mov sp, x1
  pinring_registers ldp
  add sp, sp, #160
  ret
  .size pinringSwitch, . - pinringSwitch
  .popsection
)");
#else
#error "The CPU device needs x86-64 or aarch64."
#endif
