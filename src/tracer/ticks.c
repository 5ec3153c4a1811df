#include "tracer/ticks.h"

#include <fcntl.h>

#include "base/clock.h"

#if defined(__x86_64__) || defined(__i386__)
#define CLOCK_SOURCE "tsc\n"
#elif defined(__aarch64__)
#define CLOCK_SOURCE "arch_sys_counter\n"
#else
#define CLOCK_SOURCE "none\n"
#endif

/* In nanoseconds. With rates that agree to a thousandth, an estimate is off by 250 and half a reading at worst. */
enum {
	REACH = 250 * 1000,
	SLOWEST_READING = 500,
	SHORTEST_MEASUREMENT = 1000 * 1000,
};

bool usp_ticks_usable(void)
{
	char name[sizeof(CLOCK_SOURCE)] = "";
	USP_AUTO_CLOSE int fd =
		open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, name, sizeof(name) - 1) > 0 && strcmp(name, CLOCK_SOURCE) == 0;
}

/* A measurement across a suspend, or from a reading that was interrupted, disagrees with its neighbours. */
static void measure_rate(struct usp_ticks *ticks)
{
	uint64_t elapsed = ticks->anchor_time - ticks->measured_from_time, count = ticks->anchor - ticks->measured_from;
	if (elapsed < SHORTEST_MEASUREMENT)
		return;
	uint64_t rate = elapsed <= UINT32_MAX && count ? (elapsed << 32) / count : 0, last = ticks->measured_rate;
	ticks->rate = USP_MAX(rate, last) - USP_MIN(rate, last) <= rate / 1000 ? rate : 0;
	ticks->measured_rate = rate;
	ticks->measured_from = ticks->anchor;
	ticks->measured_from_time = ticks->anchor_time;
}

uint64_t usp_ticks_anchor(struct usp_ticks *ticks)
{
	if (!ticks->usable)
		return usp_now();
	uint64_t before = usp_ticks_read();
	ticks->anchor_time = usp_now();
	uint64_t taken = usp_ticks_read() - before;
	ticks->anchor = before + taken / 2;
	measure_rate(ticks);
	uint64_t reach = ticks->rate ? ((uint64_t)REACH << 32) / ticks->rate : 0;
	ticks->reach = taken <= reach / (REACH / SLOWEST_READING) ? reach : 0;
	return ticks->anchor_time;
}
