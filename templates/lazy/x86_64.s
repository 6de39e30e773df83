// r11 carries no argument, so a stub passes its entry of FUNCTIONS in it.
.macro stub index
    endbr64
    lea r11, [rip + {functions} + {function_size} * \index]
    jmp qword ptr [r11]
.endm

.macro loader
    endbr64
    jmp {load_all}
.endm

// The state of SSE, of AVX and of the upper halves of AVX-512's first 16 registers.
.set .Lvector_arguments, 0x46

// Looks the function up, and jumps to it with the registers and the stack as the caller left them.
.type gpu_build_first_call, @function
gpu_build_first_call:
    .cfi_startproc
    endbr64
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    push rbx
    .cfi_offset rbx, -24
    // A variadic function gets the number of its vector arguments in rax, and r10 is a closure's.
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9, r10
    push \register
    .endr
    mov rdi, r11

    // Bit 27 says whether XSAVE is on. If not, no vector register is wider than FXSAVE knows.
    mov eax, 1
    cpuid
    bt ecx, 27
    jnc .Lwithout_xsave
    mov eax, 0xd
    xor ecx, ecx
    cpuid
    sub rsp, rbx
    and rsp, -64
    // XRSTOR checks all of the area's header, and XSAVE writes only a part of it.
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov qword ptr [rsp + \offset], 0
    .endr
    mov eax, .Lvector_arguments
    xor edx, edx
    xsave [rsp]
    call {bind_or_abort}
    mov r11, rax
    mov eax, .Lvector_arguments
    xor edx, edx
    xrstor [rsp]
    jmp .Lbound
.Lwithout_xsave:
    sub rsp, 512
    and rsp, -16
    fxsave [rsp]
    call {bind_or_abort}
    mov r11, rax
    fxrstor [rsp]

.Lbound:
    lea rsp, [rbp - 9 * 8]
    .irp register, r10, r9, r8, rcx, rdx, rsi, rdi, rax, rbx, rbp
    pop \register
    .endr
    .cfi_def_cfa rsp, 8
    jmp r11
    .cfi_endproc
.size gpu_build_first_call, . - gpu_build_first_call

// GNU_PROPERTY_X86_FEATURE_1_AND: it suits indirect branch tracking and the shadow stack.
.set .Lproperty, 0xc0000002
.set .Lfeatures, 3
