// x16 and x17 carry no argument, so a stub passes its entry of FUNCTIONS in x16. The load has acquire
// order, since another thread may just have loaded the library.
.macro stub index
    bti c
    adrp x16, {functions} + {function_size} * \index
    add x16, x16, :lo12:{functions} + {function_size} * \index
    ldar x17, [x16]
    br x17
.endm

.macro loader
    bti c
    b {load_all}
.endm

// Looks the function up, and jumps to it with the registers and the stack as the caller left them.
.type gpu_build_first_call, @function
gpu_build_first_call:
    .cfi_startproc
    bti c
    stp x29, x30, [sp, -224]!
    .cfi_def_cfa_offset 224
    .cfi_offset x29, -224
    .cfi_offset x30, -216
    mov x29, sp
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, x5, [sp, 48]
    stp x6, x7, [sp, 64]
    // It has the address of a result that is returned in memory.
    str x8, [sp, 80]
    stp q0, q1, [sp, 96]
    stp q2, q3, [sp, 128]
    stp q4, q5, [sp, 160]
    stp q6, q7, [sp, 192]

    mov x0, x16
    bl {bind_or_abort}
    mov x17, x0

    ldp x0, x1, [sp, 16]
    ldp x2, x3, [sp, 32]
    ldp x4, x5, [sp, 48]
    ldp x6, x7, [sp, 64]
    ldr x8, [sp, 80]
    ldp q0, q1, [sp, 96]
    ldp q2, q3, [sp, 128]
    ldp q4, q5, [sp, 160]
    ldp q6, q7, [sp, 192]
    ldp x29, x30, [sp], 224
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    br x17
    .cfi_endproc
.size gpu_build_first_call, . - gpu_build_first_call

// GNU_PROPERTY_AARCH64_FEATURE_1_AND: it suits branch target identification.
.set .Lproperty, 0xc0000000
.set .Lfeatures, 1
