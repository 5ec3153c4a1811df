/* void usp_registers_capture(struct usp_registers *out)
 *
 * Stores the registers that calls preserve, with the sp and pc that the caller has once this returns. It is assembly
 * because a C function's own frame would be gone by then. The first 16 bytes are `arch`, `reserved` and `known`. */

#define VALUE(number) (16 + 8 * (number))

	.text
	.p2align 4
	.globl usp_registers_capture
	.type usp_registers_capture, %function

#if defined(__x86_64__)
usp_registers_capture:
	.cfi_startproc
	endbr64
	movq $1, (%rdi)
	movq $0x1f0c8, 8(%rdi)
	mov %rbx, VALUE(3)(%rdi)
	mov %rbp, VALUE(6)(%rdi)
	lea 8(%rsp), %rax
	mov %rax, VALUE(7)(%rdi)
	.irp number, 12, 13, 14, 15
	mov %r\number, VALUE(\number)(%rdi)
	.endr
	mov (%rsp), %rax
	mov %rax, VALUE(16)(%rdi)
	ret
	.cfi_endproc

#elif defined(__i386__)
	.macro store offset, value
	movl \value, \offset(%eax)
	movl $0, \offset+4(%eax)
	.endm
usp_registers_capture:
	.cfi_startproc
	mov 4(%esp), %eax
	lea 4(%esp), %ecx
	mov (%esp), %edx
	store 0, $2
	store 8, $0x1f8
	store 40, %ebx
	store 48, %ecx
	store 56, %ebp
	store 64, %esi
	store 72, %edi
	store 80, %edx
	ret
	.cfi_endproc

#elif defined(__aarch64__)
usp_registers_capture:
	.cfi_startproc
	hint 34 /* bti c */
	mov x1, 3
	mov x2, 0x3ff80000
	movk x2, 0xbff8, lsl 16
	movk x2, 1, lsl 32
	stp x1, x2, [x0]
	.irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
	str x\number, [x0, VALUE(\number)]
	.endr
	mov x1, sp
	stp x1, x30, [x0, VALUE(31)]
	ret
	.cfi_endproc

#elif defined(__arm__)
	.macro store offset, value
	str \value, [r0, #\offset]
	str r1, [r0, #\offset + 4]
	.endm
	.arm
usp_registers_capture:
	.fnstart
	mov r1, #0
	mov r2, #4
	store 0, r2
	mov r2, #0xa000
	orr r2, #0xff0
	store 8, r2
	.irp number, 4, 5, 6, 7, 8, 9, 10, 11, 13
	store (16+8*\number), r\number
	.endr
	store 136, lr
	bx lr
	.fnend

#elif defined(__riscv)
usp_registers_capture:
	.cfi_startproc
	li t0, 5
	sd t0, 0(a0)
	li t0, 0x10ffc0304
	sd t0, 8(a0)
	.irp number, 2, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
	sd x\number, VALUE(\number)(a0)
	.endr
	sd ra, VALUE(32)(a0)
	ret
	.cfi_endproc
#endif

	.size usp_registers_capture, . - usp_registers_capture
	.section .note.GNU-stack, "", %progbits
