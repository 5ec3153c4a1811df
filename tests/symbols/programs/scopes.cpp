/* Functions that other files cannot call, and that are all inlined unless CALL is noinline. */
#ifndef CALL
#define CALL always_inline
#endif
#define BODY(number)                      \
	{                                 \
		sink = sink * number + 1; \
	}
volatile int sink;

namespace outer
{
struct Item {
	int value;
};
typedef unsigned long Size;
namespace
{
struct Reader {
	__attribute__((CALL)) void run() BODY(3) __attribute__((CALL)) void run(int) const BODY(5)
		__attribute__((CALL)) static void run(const Item &, Size, const char *) BODY(7)
};
struct Writer {
	__attribute__((CALL)) void run() BODY(11)
};
} // namespace
} // namespace outer

static inline __attribute__((CALL)) void step(double, void (*)(int)) BODY(13) static inline
	__attribute__((CALL)) void step(outer::Item *const) BODY(17)

		void drive(int count)
{
	struct Local {
		__attribute__((CALL)) void run() BODY(19)
	};
	auto first = []() __attribute__((CALL)) BODY(23);
	auto second = []() __attribute__((CALL)) BODY(29);
	outer::Item item = { count };
	outer::Reader().run();
	outer::Reader().run(count);
	outer::Reader::run(item, 1, "");
	outer::Writer().run();
	step(1.0, nullptr);
	step(&item);
	Local().run();
	second();
	first();
}
