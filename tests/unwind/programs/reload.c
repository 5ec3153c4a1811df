/* Walks through each of several libraries, unloading each before the next. Usage: reload PLUGIN...
 * Prints, for each, its address and the frames that each cache gives. */
#include <dlfcn.h>
#include <stdio.h>

#include <unspool/unwind.h>

static void walk(void)
{
	for (uint32_t cache = USP_CACHE_GLOBAL; cache <= USP_CACHE_NONE; cache++) {
		struct usp_snapshot stack;
		usp_snapshot_take(&(struct usp_walk_options){ sizeof(struct usp_walk_options), .cache = cache },
				  &stack);
		printf(" %u/%u", stack.count, stack.end);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW), *function = dlsym(library, "plugin_call");
		printf("%p", function);
		((void (*)(void (*)(void)))function)(walk);
		printf("\n");
		dlclose(library);
	}
	return 0;
}
