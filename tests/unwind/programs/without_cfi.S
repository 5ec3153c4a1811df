/* without_cfi(callee) keeps a frame record, and leaf_without_cfi(address) reads its argument. No table describes them. */
	.macro function name
	.globl \name
	.type \name, %function
\name:
	.endm

	.text
	.p2align 4
#if defined(__x86_64__)
function without_cfi
	push %rbp
	mov %rsp, %rbp
	sub $48, %rsp
	call *%rdi
	leave
	ret
function leaf_without_cfi
	nop
	mov (%rdi), %eax
	ret
#elif defined(__i386__)
function without_cfi
	push %ebp
	mov %esp, %ebp
	sub $40, %esp
	call *8(%ebp)
	leave
	ret
function leaf_without_cfi
	mov 4(%esp), %eax
	mov (%eax), %eax
	ret
#elif defined(__aarch64__)
function without_cfi
	stp x29, x30, [sp, -48]!
	mov x29, sp
	blr x0
	ldp x29, x30, [sp], 48
	ret
function leaf_without_cfi
	nop
	ldr x0, [x0]
	ret
#elif defined(__arm__)
	.arm
function without_cfi
	push {fp, lr}
	add fp, sp, #4
	sub sp, sp, #40
	blx r0
	sub sp, fp, #4
	pop {fp, pc}
function leaf_without_cfi
	nop
	ldr r0, [r0]
	bx lr
#elif defined(__riscv)
function without_cfi
	addi sp, sp, -48
	sd ra, 40(sp)
	sd s0, 32(sp)
	addi s0, sp, 48
	jalr a0
	ld ra, 40(sp)
	ld s0, 32(sp)
	addi sp, sp, 48
	ret
function leaf_without_cfi
	nop
	ld a0, 0(a0)
	ret
#endif
	.size without_cfi, leaf_without_cfi - without_cfi
	.size leaf_without_cfi, . - leaf_without_cfi
	.section .note.GNU-stack, "", %progbits
