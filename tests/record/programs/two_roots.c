/* Usage: two_roots DEPTH ROUNDS. In each round, root_a and then root_b descend through DEPTH frames of a kilobyte, to
 * leaf_a and to leaf_b, which use 2 ms of CPU time each. The two stacks are alike between their ends, so a walk that
 * fills in a missing part from an earlier sample joins a leaf to the wrong root. */
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline))

static volatile int visits_a, visits_b;

static long cpu_microseconds(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin(volatile int *counter)
{
	for (long until = cpu_microseconds() + 2000; cpu_microseconds() < until;)
		for (*counter = 0; *counter < 50000; ++*counter)
			;
}

KEEP void leaf_a(void)
{
	spin(&visits_a);
}

KEEP void leaf_b(void)
{
	spin(&visits_b);
}

/* It is no argument, which would leave a trace of the root in every frame. */
static void (*volatile leaf)(void);

KEEP int descend(int depth)
{
	volatile char room[1024];
	room[depth % sizeof(room)] = 0;
	if (depth > 1)
		descend(depth - 1);
	else
		leaf();
	return room[depth % sizeof(room)];
}

KEEP void root_a(int depth)
{
	leaf = leaf_a;
	visits_a = descend(depth);
}

KEEP void root_b(int depth)
{
	leaf = leaf_b;
	visits_b = descend(depth);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	int depth = (int)strtol(argv[1], NULL, 10);
	for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
		root_a(depth);
		root_b(depth);
	}
	return 0;
}
