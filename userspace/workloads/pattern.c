// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "io.h"

uint64_t pattern_seed(void)
{
	static uint64_t last;
	struct timespec now;

	if (!last) {
		clock_gettime(CLOCK_REALTIME, &now);
		last = now.tv_sec * 1000000000ULL + now.tv_nsec;
	}
	return ++last;
}

/* Returns a buffer that is aligned for direct I/O and RDMA. The generator is SplitMix64. */
void *pattern_alloc(uint64_t seed, size_t length)
{
	size_t words = (length + 7) / 8;
	void *buffer;

	if (posix_memalign(&buffer, getpagesize(), words * 8))
		errx(EXIT_FAILURE, "out of memory");
	for (size_t i = 0; i < words; i++) {
		uint64_t word = seed += 0x9e3779b97f4a7c15;

		word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
		word = (word ^ word >> 27) * 0x94d049bb133111eb;
		((uint64_t *)buffer)[i] = word ^ word >> 31;
	}
	return buffer;
}

void pattern_verify(const void *data, uint64_t seed, size_t length, const char *what)
{
	uint8_t *expected = pattern_alloc(seed, length);
	const uint8_t *actual = data;
	size_t wrong = 0, first = 0;

	for (size_t i = 0; i < length; i++)
		if (actual[i] != expected[i] && !wrong++)
			first = i;
	if (wrong)
		errx(EXIT_WRONG_DATA, "%s: %zu of %zu bytes differ; byte %zu is 0x%02x, not 0x%02x",
		     what, wrong, length, first, actual[first], expected[first]);
	free(expected);
}
