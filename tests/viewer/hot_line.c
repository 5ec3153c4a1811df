/* Spends its time on one line of one inlined function. */
static volatile unsigned long sink;

static inline __attribute__((always_inline)) void stir(unsigned long value)
{
	sink = sink * 31 + value; // The hot line.
}

int main(void)
{
	for (unsigned long i = 0; i < 200000000; i++)
		stir(i);
	return 0;
}
