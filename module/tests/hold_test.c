// SPDX-License-Identifier: GPL-2.0
#include "core/verbs/hold.h"
#include "test.h"

#define ITEMS 2000

static void leaves_in_order_and_never_early(struct kunit *test)
{
	struct rf_held *items = kunit_kcalloc(test, ITEMS, sizeof(*items), GFP_KERNEL), *held;
	u32 added = 0, released = 0;
	struct rf_hold hold = {};
	struct rnd_state random;
	u64 now;

	KUNIT_ASSERT_NOT_NULL(test, items);
	rf_test_seed(test, &random);
	for (now = 1; released < ITEMS; now++) {
		if (added < ITEMS && !rf_test_below(&random, 3)) {
			items[added].due = rf_test_below(&random, 2) ?
					   now + rf_test_below(&random, 9) : 0;
			rf_hold_add(&hold, &items[added++]);
		}
		while ((held = rf_hold_take(&hold, now))) {
			KUNIT_ASSERT_PTR_EQ(test, held, &items[released]);
			KUNIT_ASSERT_LE(test, held->due, now);
			released++;
		}
		KUNIT_ASSERT_EQ(test, hold.count, added - released);
		KUNIT_ASSERT_EQ(test, !!hold.head, added != released);
		KUNIT_ASSERT_GT(test, hold.head ? hold.head->due : RF_NEVER, now);
	}
}

static bool only_rule_two(u32 id)
{
	return id == 2;
}

static void expedites_what_deleted_rules_held(struct kunit *test)
{
	struct rf_held first = { .due = 100, .rule_id = 1 }, second = { .due = 50, .rule_id = 2 };
	struct rf_hold hold = {};

	rf_hold_add(&hold, &first);
	rf_hold_add(&hold, &second);
	KUNIT_EXPECT_NULL(test, rf_hold_take(&hold, 60));
	rf_hold_expedite(&hold, only_rule_two);
	KUNIT_EXPECT_PTR_EQ(test, rf_hold_take(&hold, 1), &first);
	KUNIT_EXPECT_NULL(test, rf_hold_take(&hold, 1));
	rf_hold_expedite(&hold, NULL);
	KUNIT_EXPECT_PTR_EQ(test, rf_hold_take(&hold, 1), &second);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(leaves_in_order_and_never_early),
	KUNIT_CASE(expedites_what_deleted_rules_held),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_hold", .test_cases = cases };

kunit_test_suite(suite);
