/* Samples libcrypto's hand-written assembly. Prints how many samples lay in the library, how many of those reached
 * main, and how many needed the interpreter. */
#include <dlfcn.h>
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#include <unspool/unwind.h>

static struct dl_find_object library;
static uintptr_t above_main;
static volatile long samples, reached, interpreted;

static void on_timer(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	struct usp_registers registers;
	usp_registers_from_context(context, &registers);
	void *pc = (void *)(uintptr_t)usp_registers_pc(&registers);
	if (pc < library.dlfo_map_start || pc >= library.dlfo_map_end)
		return;
	struct usp_snapshot walk;
	usp_snapshot_take(&(struct usp_walk_options){ sizeof(struct usp_walk_options), .registers = &registers },
			  &walk);
	bool found = false, exact = false;
	for (uint32_t i = 0; i < walk.count; i++) {
		found |= walk.frames[i].pc == above_main;
		exact |= walk.frames[i].method == USP_FOUND_INTERPRETER;
	}
	samples++;
	reached += found && walk.end == USP_END_ROOT;
	interpreted += exact;
}

int main(void)
{
	static unsigned char data[1 << 18], digest[EVP_MAX_MD_SIZE];
	BIGNUM *base = BN_new(), *modulus = BN_new();
	BN_CTX *scratch = BN_CTX_new();
	BN_rand(modulus, 2048, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ODD);
	BN_rand_range(base, modulus);
	above_main = (uintptr_t)__builtin_return_address(0);
	_dl_find_object((void *)EVP_Digest, &library);
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	while (samples < 1500) {
		EVP_Digest(data, sizeof(data), digest, NULL, EVP_sha512(), NULL);
		EVP_Digest(data, sizeof(data), digest, NULL, EVP_sha3_256(), NULL);
		BN_mod_exp(base, base, modulus, modulus, scratch);
	}
	printf("%ld %ld %ld\n", samples, reached, interpreted);
	return 0;
}
