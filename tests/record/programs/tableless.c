/* Usage: tableless MODE. Each mode spins for a while in x86_64 code that no unwind table describes truly, always below
 * main, outer and inner. Build it with frame pointers. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define FUNCTION(name, body) __asm__(".text\n.type " #name ",@function\n" #name ":\n" body ".size " #name ",.-" #name)
#define SPIN "mov $3000000, %ecx\n1: dec %ecx\njnz 1b\n"

/* Its way to the return can be read. */
FUNCTION(readable, "push %rbx\nsub $24, %rsp\n" SPIN "add $24, %rsp\npop %rbx\nret\n");
/* It returns by a jump, which cannot be followed. */
FUNCTION(unreadable, "push $0\npush $0\n" SPIN "add $16, %rsp\npop %rax\njmp *%rax\n");
/* Likewise, around a call of its argument. */
FUNCTION(between, "push $0\ncall *%rdi\nadd $8, %rsp\npop %rax\njmp *%rax\n");
/* Its table is for another place, where the return address is where these zeros are. */
FUNCTION(misdescribed, ".cfi_startproc\npush $0\npush $0\npush $0\n.cfi_def_cfa_offset 16\n" SPIN
		       "add $24, %rsp\nret\n.cfi_endproc\n");
/* Generated code, which has no frame pointer, and leaves junk in that register. It calls its argument. */
static const unsigned char generated[] = { 0x55, 0x31, 0xed, 0xff, 0xd7, 0x5d, 0xc3 };

void readable(void), unreadable(void), misdescribed(void), between(void (*)(void));

static void (*leaf)(void);
static void (*through)(void (*)(void));

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

KEEP void in_libc(void)
{
	int numbers[500];
	for (int i = 0; i < 500; i++)
		numbers[i] = i * 7919 % 500;
	qsort(numbers, 500, sizeof(*numbers), compare);
}

KEEP void calls_unreadable(void)
{
	unreadable();
	NO_TAIL_CALL();
}

KEEP void inner(void)
{
	if (through)
		through(leaf);
	else
		leaf();
	NO_TAIL_CALL();
}

KEEP void *outer(void *unused)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
		for (int i = 0; i < 10; i++)
			inner();
	return unused;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	leaf = readable;
	if (strcmp(mode, "unreadable") == 0)
		leaf = unreadable;
	if (strcmp(mode, "misdescribed") == 0)
		leaf = misdescribed;
	if (strcmp(mode, "libc") == 0 || strcmp(mode, "thread") == 0)
		leaf = in_libc;
	if (strcmp(mode, "twice") == 0) {
		through = between;
		leaf = calls_unreadable;
	}
	if (strcmp(mode, "generated") == 0) {
		void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		through = (void (*)(void (*)(void)))memcpy(page, generated, sizeof(generated));
	}
	pthread_t thread;
	if (strcmp(mode, "thread") == 0)
		return pthread_create(&thread, NULL, outer, NULL) || pthread_join(thread, NULL);
	outer(NULL);
	NO_TAIL_CALL();
	return 0;
}
