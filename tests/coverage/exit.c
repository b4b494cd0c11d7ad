/*
 * Linked into the instrumented build, so that a process that ends by _exit keeps its counts. One
 * that a signal kills loses them, which can only lower the figure.
 */
void __gcov_dump(void);
_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status);

void __wrap__exit(int status)
{
	__gcov_dump();
	__real__exit(status);
}
