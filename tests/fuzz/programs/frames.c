// Frames of several shapes, for the seeds of the unwinder's targets. It is never run.
int callee(volatile void *);

int plain(int n)
{
	return n ? callee(0) + n : 0;
}

int sized_at_run_time(int n)
{
	char bytes[n];
	return callee(bytes) + 1;
}

int realigned(int n, int a, int b, int c, int d, int e, int f)
{
	_Alignas(64) char aligned[64];
	char bytes[n];
	return callee(aligned) + callee(bytes) + a + b + c + d + e + f;
}

double large(double x)
{
	char bytes[600];
	return callee(bytes) * x;
}

#ifdef __GCC_HAVE_DWARF2_CFI_ASM
// The rarer instructions, and an expression of each kind.
__asm__(".text\n.cfi_startproc\n.skip 8\n"
	".cfi_remember_state\n.cfi_val_offset 3, -16\n.cfi_register 1, 2\n.skip 8\n"
	".cfi_remember_state\n.cfi_undefined 3\n.cfi_escape 0x10, 2, 6, 0x12, 0x33, 0x1e, 0x16, 0x1c, 0x19\n.skip 8\n"
	".cfi_restore_state\n.cfi_escape 0x16, 3, 9, 0x0a, 1, 2, 0x12, 0x28, 1, 0, 0x96, 0x22\n.skip 8\n"
	".cfi_restore_state\n.cfi_escape 0x0f, 5, 0x0c, 64, 0, 0, 0x70\n.skip 8\n.cfi_endproc\n"
	".cfi_startproc\n.cfi_signal_frame\n.skip 16\n.cfi_endproc\n");
#endif
