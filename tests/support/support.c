#include "support/support.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "base/table.h"

static bool skipped;
static char scratch[] = "/tmp/unspool-test-XXXXXX";
static pid_t scratch_owner;

void test_fail(const char *message)
{
	fail_msg("%s", message);
	abort();
}

void test_skip(const char *why)
{
	skipped = true;
	printf("SKIPPED: %s\n", why);
	skip();
	abort();
}

const char *test_corpus(const char *relative)
{
	static char path[PATH_MAX];
	const char *corpus = getenv("UNSPOOL_CORPUS");
	if (!corpus || !*corpus)
		test_skip("UNSPOOL_CORPUS is not set");
	snprintf(path, sizeof(path), "%s/%s", corpus, relative);
	return path;
}

static int remove_entry(const char *path, const struct stat *info USP_UNUSED, int kind USP_UNUSED,
			struct FTW *walk USP_UNUSED)
{
	return remove(path);
}

static void remove_scratch(void)
{
	if (scratch_owner == getpid())
		nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_scratch(const char *name)
{
	static char path[PATH_MAX];
	if (!scratch_owner) {
		require(mkdtemp(scratch));
		scratch_owner = getpid();
		atexit(remove_scratch);
	}
	snprintf(path, sizeof(path), "%s/%s", scratch, name);
	return path;
}

uint64_t test_random(uint64_t *state)
{
	*state += UINT64_C(0x9e3779b97f4a7c15);
	return usp_hash_u64(*state);
}

int test_exit_status(int failures)
{
	return failures ? 1 : skipped ? 77 : 0;
}
