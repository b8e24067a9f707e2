// SPDX-License-Identifier: GPL-2.0
#include "core/verbs/hold.h"
#include "test.h"

static void keeps_its_order_and_count(struct kunit *test)
{
	struct rf_held first, second, third;
	struct rf_hold hold = {};

	rf_hold_add(&hold, &second);
	rf_hold_insert(&hold, &hold.head, &first);
	rf_hold_add(&hold, &third);
	KUNIT_EXPECT_EQ(test, hold.count, 3);
	KUNIT_EXPECT_PTR_EQ(test, rf_hold_take(&hold), &first);
	KUNIT_EXPECT_PTR_EQ(test, rf_hold_take(&hold), &second);
	KUNIT_EXPECT_PTR_EQ(test, rf_hold_take(&hold), &third);
	KUNIT_EXPECT_NULL(test, rf_hold_take(&hold));
	KUNIT_EXPECT_EQ(test, hold.count, 0);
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
	rf_hold_expedite(&hold, only_rule_two);
	KUNIT_EXPECT_EQ(test, first.due, 0);
	KUNIT_EXPECT_EQ(test, second.due, 50);
	rf_hold_expedite(&hold, NULL);
	KUNIT_EXPECT_EQ(test, second.due, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(keeps_its_order_and_count),
	KUNIT_CASE(expedites_what_deleted_rules_held),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_hold", .test_cases = cases };

kunit_test_suite(suite);
