/* Loads each library that is named, and calls its `spin`. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*spin)(void) = library ? dlsym(library, "spin") : NULL;
		if (!spin)
			return 1;
		spin();
	}
	return 0;
}
