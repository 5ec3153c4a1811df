/* Built with several values of FRAME, this gives libraries of one layout whose rules differ at the same addresses. */
#ifndef FRAME
#define FRAME 200
#endif

void plugin_call(void (*callee)(void))
{
	volatile char pad[FRAME];
	pad[0] = 0;
	callee();
	pad[1] = pad[0];
}
