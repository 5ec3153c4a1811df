/* Compiled with -g and without unwind tables. */
void debug_frame_only(void (*callee)(void))
{
	volatile char pad[200];
	pad[0] = 0;
	callee();
	pad[1] = pad[0];
}
