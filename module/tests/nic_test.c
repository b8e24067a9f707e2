// SPDX-License-Identifier: GPL-2.0
#include "core/nic/dcqcn.h"
#include "core/packet/pfc.h"
#include "test.h"

#define MS NSEC_PER_MSEC
#define MBIT 1000000ULL

static const struct rf_nic_profile *const connectx6 = &rf_nic_profiles[RF_NIC_CONNECTX6];

static void expect_ms(struct kunit *test, u64 ns, u64 published)
{
	KUNIT_EXPECT_LE_MSG(test, max(ns / MS, published) - min(ns / MS, published),
			    1 + published / 1000, "%llu ns, not %llu ms", ns, published);
}

static void connectx6_fails_at_the_published_times(struct kunit *test)
{
	static const u32 by_timeout[] = { 3662, 7152, 14668, 29701, 59766 };
	static const u32 by_retry_cnt[] = { 441, 978, 1514, 2051, 2588, 3125, 3662 };
	u32 i;

	for (i = 10; i <= 20; i++)
		expect_ms(test, rf_nic_time_to_failure(connectx6, i, 7),
			  by_timeout[max(i, 16U) - 16]);
	for (i = 1; i <= 7; i++)
		expect_ms(test, rf_nic_time_to_failure(connectx6, 14, i), by_retry_cnt[i - 1]);
	expect_ms(test, rf_nic_time_to_failure(connectx6, 14, 0), 2051);
	expect_ms(test, rf_nic_time_to_failure(NULL, 14, 4), 336);
	KUNIT_EXPECT_EQ(test, rf_nic_time_to_failure(connectx6, 0, 7), RF_NEVER);
}

static void connectx6_retransmits_at_the_published_times(struct kunit *test)
{
	static const u32 published[] = {
		38, 71, 138, 239, 440, 977, 1782, 3930, 8225, 16815, 25406
	};
	u64 time = 0;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(published); i++) {
		time = rf_nic_timeout_after(connectx6, 20, time);
		expect_ms(test, time, published[i]);
	}
	expect_ms(test, rf_nic_rnr_wait(connectx6, 0), 2228);
}

static bool parse(const char *line, struct rf_nic_settings *settings, struct rf_error *error)
{
	struct rf_scan scan;

	return rf_scan_start(&scan, line, strlen(line), error) &&
	       rf_nic_settings_parse(&scan, settings);
}

static void settings_print_what_was_changed(struct kunit *test)
{
	static const char *const errors[][2] = {
		{ "connectx7", "connectx6, none" }, { "none scale 1", "no parameters" },
		{ "connectx6 scale 1 scale 2", "twice" }, { "connectx6 rp_ai_rat 1", "rp_ai_rate" },
		{ "connectx6 scale 0", "range" }, { "connectx6 rate", "needs a rate" },
	};
	char printed[RF_NIC_SETTINGS_TEXT_MAX];
	struct rf_text text = rf_text_in(printed, sizeof(printed));
	struct rf_nic_settings settings;
	struct rf_error error;
	u32 i;

	KUNIT_ASSERT_TRUE(test, parse("ConnectX6\tRP_AI_RATE 9 scale 100 rate 25Mbit\r", &settings,
				      &error));
	rf_nic_settings_print(&text, &settings);
	KUNIT_EXPECT_STREQ(test, printed, "connectx6 rate 25mbit rp_ai_rate 9");
	for (i = 0; i < ARRAY_SIZE(errors); i++) {
		KUNIT_EXPECT_FALSE(test, parse(errors[i][0], &settings, &error));
		KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(error.text, errors[i][1]), "%s", error.text);
	}
}

static u64 mbit_at(struct rf_dcqcn *dcqcn, u64 ms)
{
	u64 changes_at;

	return div64_u64(rf_dcqcn_rate(dcqcn, connectx6->params, ms * MS, &changes_at), MBIT);
}

/* At the scale 100, cuts are at least 0.4 ms apart, and increases come every 30 ms. */
static void dcqcn_cuts_by_alpha_and_recovers_in_phases(struct kunit *test)
{
	const u64 *params = connectx6->params;
	struct rf_dcqcn dcqcn = {};
	u64 target;

	rf_dcqcn_cnp(&dcqcn, params, 1000 * MS);
	rf_dcqcn_cnp(&dcqcn, params, 1000 * MS + 1);
	KUNIT_EXPECT_EQ(test, mbit_at(&dcqcn, 1029), 125);
	KUNIT_EXPECT_EQ(test, mbit_at(&dcqcn, 1030), 187);

	/* After 400 periods with no CNP, alpha is (1019/1024)^400 + 5/1024, which is 0.146. */
	rf_dcqcn_cnp(&dcqcn, params, 1040 * MS);
	KUNIT_EXPECT_EQ(test, mbit_at(&dcqcn, 1040), 173);
	target = dcqcn.target;
	KUNIT_EXPECT_EQ(test, div64_u64(target, MBIT), 187);
	mbit_at(&dcqcn, 1070);
	KUNIT_EXPECT_EQ(test, dcqcn.target, target);
	mbit_at(&dcqcn, 1100);
	KUNIT_EXPECT_EQ(test, dcqcn.target, target + 50000);
	rf_dcqcn_sent(&dcqcn, params, 32767 * 64);
	rf_dcqcn_sent(&dcqcn, params, 32767 * 64);
	KUNIT_EXPECT_EQ(test, dcqcn.target, target + 2 * 50000ULL + 500000);
	KUNIT_EXPECT_EQ(test, mbit_at(&dcqcn, 6000), 0);
}

static void dcqcn_stops_at_the_least_rate(struct kunit *test)
{
	struct rf_dcqcn dcqcn = {};
	u64 ms;

	for (ms = 1; ms < 1000; ms++)
		rf_dcqcn_cnp(&dcqcn, connectx6->params, ms * MS);
	KUNIT_EXPECT_EQ(test, dcqcn.rate, MBIT / 100);
}

static void pause_lets_a_little_pass_and_then_lasts_its_time(struct kunit *test)
{
	struct rf_pause pause = {};

	rf_pause_set(&pause, 100 * MS, 10 * MS);
	KUNIT_EXPECT_EQ(test, rf_pause_ready_at(&pause, 4000, 11 * MS), 0);
	KUNIT_EXPECT_EQ(test, rf_pause_ready_at(&pause, 1000, 11 * MS), 0);
	KUNIT_EXPECT_EQ(test, rf_pause_ready_at(&pause, 1, 11 * MS), 110 * MS);
	rf_pause_set(&pause, 100 * MS, 50 * MS);
	KUNIT_EXPECT_EQ(test, rf_pause_ready_at(&pause, 1, 51 * MS), 150 * MS);
	rf_pause_set(&pause, 0, 60 * MS);
	rf_pause_set(&pause, 10 * MS, 70 * MS);
	KUNIT_EXPECT_EQ(test, rf_pause_ready_at(&pause, 1, 72 * MS), 80 * MS);
	KUNIT_EXPECT_EQ(test, rf_pause_total(&pause, 75 * MS), 55 * MS);
	KUNIT_EXPECT_EQ(test, rf_pause_total(&pause, 900 * MS), 60 * MS);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(connectx6_fails_at_the_published_times),
	KUNIT_CASE(connectx6_retransmits_at_the_published_times),
	KUNIT_CASE(settings_print_what_was_changed),
	KUNIT_CASE(dcqcn_cuts_by_alpha_and_recovers_in_phases),
	KUNIT_CASE(dcqcn_stops_at_the_least_rate),
	KUNIT_CASE(pause_lets_a_little_pass_and_then_lasts_its_time),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_nic", .test_cases = cases };

kunit_test_suite(suite);
