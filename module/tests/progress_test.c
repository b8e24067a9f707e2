// SPDX-License-Identifier: GPL-2.0
#include "core/rule/progress.h"
#include "test.h"

static const struct rf_rule endless, once = { .triggers.value[RF_TRIG_TIMES] = 1 };
static const struct rf_rule until_50 = { .triggers.value[RF_TRIG_FOR] = 50 };
static const struct rf_rule once_until_50 = {
	.triggers.value = { [RF_TRIG_FOR] = 50, [RF_TRIG_TIMES] = 1 }
};

static void hit(struct rf_progress *progress, const struct rf_rule *rule, enum rf_path path,
		u32 steps, u64 now)
{
	static const struct rf_trigger_shared added_at_zero;

	rf_progress_hit(progress, path, steps, &(struct rf_fault){ rule, &added_at_zero, 7 }, now);
}

static u64 value(const struct rf_progress *progress, enum rdmafault_progress which)
{
	u64 values[__RDMAFAULT_P_COUNT];

	rf_progress_summarise(progress, values);
	return values[which];
}

static void only_getting_past_the_fault_is_recovery(struct kunit *test)
{
	struct rf_progress progress = {};

	rf_progress_await(&progress, RF_PATH_ACKS, 5);
	hit(&progress, &once, RF_PATH_ACKS, 3, 10);
	rf_progress_advance(&progress, RF_PATH_ACKS, 2, 11);
	rf_progress_advance(&progress, RF_PATH_INBOUND, 9, 12);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_RECOVERING), 1);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_SURVIVED_RULE), 0);
	rf_progress_advance(&progress, RF_PATH_ACKS, 1, 111);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_RECOVERING), 0);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_LONGEST_RECOVERY), 101);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_LONGEST_STALL), 100);
}

static u64 recovery_at(const struct rf_rule *rule, u64 now)
{
	struct rf_progress progress = {};

	hit(&progress, rule, RF_PATH_ACKS, 1, 10);
	hit(&progress, rule, RF_PATH_ACKS, 1, 20);
	rf_progress_advance(&progress, RF_PATH_ACKS, 1, now);
	return value(&progress, RDMAFAULT_P_LONGEST_RECOVERY);
}

static void clock_starts_at_the_last_fault_or_its_rules_end(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, recovery_at(&endless, 60), 40);
	KUNIT_EXPECT_EQ(test, recovery_at(&until_50, 45), 25);
	KUNIT_EXPECT_EQ(test, recovery_at(&until_50, 60), 10);
	KUNIT_EXPECT_EQ(test, recovery_at(&once_until_50, 60), 40);
}

static void rule_that_hits_every_request_can_be_survived(struct kunit *test)
{
	struct rf_progress progress = {};

	hit(&progress, &endless, RF_PATH_SENDS, 1, 1);
	hit(&progress, &endless, RF_PATH_SENDS, 2, 2);
	rf_progress_complete(&progress, RDMAFAULT_DIR_TX, 1, 3);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_RECOVERING), 1);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_SURVIVED_RULE), 7);
}

static void stall_lasts_through_a_reconnect_of_the_same_qp(struct kunit *test)
{
	struct rf_progress progress = {};

	rf_progress_await(&progress, RF_PATH_ACKS, 5);
	hit(&progress, &once, RF_PATH_ACKS, 8, 10);
	rf_progress_restart(&progress);
	rf_progress_complete(&progress, RDMAFAULT_DIR_RX, 0, 105);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_LONGEST_RECOVERY), 95);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_LONGEST_STALL), 100);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_WAITING_SINCE), 0);
}

static void held_send_stalls_until_a_send_moves(struct kunit *test)
{
	struct rf_progress progress = {};

	rf_progress_hold(&progress, false, true, 10);
	rf_progress_complete(&progress, RDMAFAULT_DIR_TX, 0, 20);
	rf_progress_complete(&progress, RDMAFAULT_DIR_RX, 0, 30);
	rf_progress_hold(&progress, false, true, 40);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_WAITING_SINCE), 20);
	rf_progress_hold(&progress, true, true, 70);
	rf_progress_hold(&progress, true, false, 100);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_LONGEST_STALL), 50);
	KUNIT_EXPECT_EQ(test, value(&progress, RDMAFAULT_P_WAITING_SINCE), 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(only_getting_past_the_fault_is_recovery),
	KUNIT_CASE(clock_starts_at_the_last_fault_or_its_rules_end),
	KUNIT_CASE(rule_that_hits_every_request_can_be_survived),
	KUNIT_CASE(stall_lasts_through_a_reconnect_of_the_same_qp),
	KUNIT_CASE(held_send_stalls_until_a_send_moves),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_progress", .test_cases = cases };

kunit_test_suite(suite);
