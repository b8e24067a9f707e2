// SPDX-License-Identifier: GPL-2.0
/* The short cut of core/verbs/pass.h, against the engine without it. */
#include "fake_qp.h"

static const char *const rules[] = {
	"all at verbs delay 1ms", "all at verbs opcode write delay 1ms",
	"all at verbs not opcode write drop", "all at verbs len 32 delay 1ms",
	"all at verbs round 1 drop", "all at verbs round 2 drop", "all at verbs rnr hold 1ms",
	"all corrupt rkey", "all dir both corrupt lkey", "all fail post_send", "all fail post_recv",
	"all status 12", "all dir rx status 4", "all fail modify_qp",
};

static const char *const triggers[] = {
	"after 30", "every 7", "nth 25", "nth 9 burst 3", "prob 5% seed 1", "prob 9% burst 2",
	"gemodel 3% 50% seed 3", "every 5 times 2", "every 3 start 5ms for 20ms",
	"every 4 period 6ms",
};

#define PICK(random, array) (array)[rf_test_below(random, ARRAY_SIZE(array))]

static void expect_same(struct kunit *test, struct fake_qp *quick, struct fake_qp *plain)
{
	u32 i;

	KUNIT_ASSERT_STREQ(test, fake_calls(quick), fake_calls(plain));
	KUNIT_ASSERT_EQ(test, quick->vqp.unsignalled.count, plain->vqp.unsignalled.count);
	KUNIT_ASSERT_STREQ(test, fake_poll(quick, TX), fake_poll(plain, TX));
	KUNIT_ASSERT_STREQ(test, fake_poll(quick, RX), fake_poll(plain, RX));
	for (i = 0; i < quick->rule_count; i++) {
		KUNIT_ASSERT_EQ(test, quick->rules[i].binding.state.matches,
				plain->rules[i].binding.state.matches);
		KUNIT_ASSERT_EQ(test, quick->rules[i].fired, plain->rules[i].fired);
	}
}

static void changes_no_count_and_no_fault(struct kunit *test)
{
	static const char *const chains[] = {
		"s", "w", "u", "i", "e", "r", "rr", "uw", "uus", "wu", "esi", "wx",
	};
	struct rnd_state random;
	int round, step;
	char text[96];

	rf_test_seed(test, &random);
	for (round = 0; round < 300; round++) {
		struct fake_qp *quick = fake_qp_new(test), *plain = fake_qp_new(test);

		plain->no_short_cut = true;
		for (step = rf_test_below(&random, FAKE_RULES); step >= 0; step--) {
			const char *rule = PICK(&random, rules);

			snprintf(text, sizeof(text), "%s %s", rule, PICK(&random, triggers));
			fake_arm(quick, text);
			fake_arm(plain, text);
		}
		for (step = 0; step < 60; step++) {
			const char *chain = PICK(&random, chains);
			u64 ns = rf_test_below(&random, 16) ? MS / 2 : ACK_TIMEOUT_NS;

			KUNIT_EXPECT_EQ(test, fake_post(quick, chain, NULL),
					fake_post(plain, chain, NULL));
			fake_wait(quick, ns);
			fake_wait(plain, ns);
			expect_same(test, quick, plain);
		}
		rf_vqp_reset(&quick->vqp);
		rf_vqp_reset(&plain->vqp);
	}
}

/* The first post goes the long way, which makes the filter and looks ahead for the trigger. */
static void passes_posts_that_cannot_fire(struct kunit *test)
{
	static const char *const quiet[] = {
		"all at verbs delay 1ms after 100", "all at verbs opcode write drop every 100",
		"all corrupt rkey nth 100", "all status 12 prob 0.0001% seed 1 for 1h",
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(quiet); i++) {
		struct fake_qp *qp = fake_qp_new(test);
		struct rf_rule_entry *entry = fake_arm(qp, quiet[i]);

		POST("w");
		POST("uw");
		POST("r");
		KUNIT_EXPECT_EQ(test, qp->short_cuts, 2);
		KUNIT_EXPECT_EQ(test, entry->binding.state.matches, 3);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(changes_no_count_and_no_fault),
	KUNIT_CASE(passes_posts_that_cannot_fire),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_pass", .test_cases = cases };

kunit_test_suite(suite);
