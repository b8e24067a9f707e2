// SPDX-License-Identifier: GPL-2.0
#include "core/rtt.h"
#include "test.h"

static void buckets_meet_where_the_protocol_says(struct kunit *test)
{
	u32 i;

	for (i = 1; i < RDMAFAULT_RTT_BUCKETS; i++) {
		u64 start = (4ULL + i % 4) << (10 + i / 4);

		KUNIT_EXPECT_EQ(test, rf_rtt_bucket_start(i), start);
		KUNIT_EXPECT_EQ(test, rf_rtt_bucket(start), i);
		KUNIT_EXPECT_EQ(test, rf_rtt_bucket(start - 1), i - 1);
	}
}

static void the_ends_take_the_rest(struct kunit *test)
{
	struct rf_rtt rtt = {};

	rf_rtt_add(&rtt, 1);
	rf_rtt_add(&rtt, BIT_ULL(30));
	rf_rtt_add(&rtt, BIT_ULL(32) + 5000);
	KUNIT_EXPECT_EQ(test, rtt.buckets[0], 1);
	KUNIT_EXPECT_EQ(test, rtt.buckets[RDMAFAULT_RTT_BUCKETS - 1], 2);
	KUNIT_EXPECT_EQ(test, rtt.sum, BIT_ULL(30) + BIT_ULL(32) + 5001);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(buckets_meet_where_the_protocol_says),
	KUNIT_CASE(the_ends_take_the_rest),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_rtt", .test_cases = cases };

kunit_test_suite(suite);
