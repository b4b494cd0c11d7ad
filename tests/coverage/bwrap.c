/* Stands in for bubblewrap, so that what runs in a sandbox can write its counts to BUILD. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char **words = calloc((size_t)argc + 4, sizeof(*words));
	char **next = words;

	for (int i = 0; words && i < argc; i++) {
		/* By this option, the sandbox has its root. */
		if (next == words + i && strcmp(argv[i], "--chdir") == 0) {
			*next++ = "--bind";
			*next++ = BUILD;
			*next++ = BUILD;
		}
		*next++ = argv[i];
	}
	if (words)
		execv(BUILD "/bwrap", words);
	return EXIT_FAILURE;
}
