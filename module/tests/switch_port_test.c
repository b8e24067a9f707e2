// SPDX-License-Identifier: GPL-2.0
#include "core/rule/rule.h"
#include "test.h"

#define MS NSEC_PER_MSEC

struct port_test {
	const struct rf_rule *rule;
	struct rf_trigger_shared shared;
	struct rf_trigger_state state;
	struct rf_switch_port port;
};

/* Return: when the pause that stops a packet at @ms ends, or 0 if there is none. */
static u64 stopped_until(struct port_test *p, u64 ms)
{
	return rf_switch_port_match_pause(&p->port, p->rule, &p->shared, &p->state, ms * MS) ?
	       p->port.free_at / MS : 0;
}

static void pause_comes_once_or_once_a_period(struct kunit *test)
{
	struct port_test once = { rf_test_rule(test, "pause 5ms after 1") };
	struct port_test often = { rf_test_rule(test, "pause 5ms period 20ms for 43ms") };

	KUNIT_EXPECT_EQ(test, stopped_until(&once, 1), 0);
	KUNIT_EXPECT_EQ(test, stopped_until(&once, 2), 7);
	KUNIT_EXPECT_EQ(test, stopped_until(&once, 6), 7);
	KUNIT_EXPECT_EQ(test, stopped_until(&once, 7), 0);

	KUNIT_EXPECT_EQ(test, stopped_until(&often, 0), 5);
	KUNIT_EXPECT_EQ(test, stopped_until(&often, 19), 0);
	KUNIT_EXPECT_EQ(test, stopped_until(&often, 33), 38);
	KUNIT_EXPECT_EQ(test, stopped_until(&often, 40), 43);
}

static u64 enqueue(struct port_test *p, u32 bytes, u64 now, bool *marks)
{
	return rf_switch_port_enqueue(&p->port, p->rule, &p->state, bytes, now, marks);
}

static void buffer_paces_marks_and_overflows(struct kunit *test)
{
	struct port_test p = { rf_test_rule(test, "rate 8mbit buffer 4000 ecn 60%") };
	bool marks = false;
	u64 n;

	for (n = 1; n <= 4; n++) {
		KUNIT_EXPECT_EQ(test, enqueue(&p, 1000, 0, &marks), n * MS);
		KUNIT_EXPECT_EQ(test, marks, n == 4);
	}
	KUNIT_EXPECT_EQ(test, enqueue(&p, 1, 0, &marks), RF_NEVER);
	KUNIT_EXPECT_EQ(test, enqueue(&p, 1000, MS, &marks), 5 * MS);
	KUNIT_EXPECT_EQ(test, enqueue(&p, 9000, 9 * MS, &marks), 18 * MS);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(pause_comes_once_or_once_a_period),
	KUNIT_CASE(buffer_paces_marks_and_overflows),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_port", .test_cases = cases };

kunit_test_suite(suite);
