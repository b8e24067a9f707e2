// SPDX-License-Identifier: GPL-2.0
#include "core/packet/psn.h"
#include "test.h"

#define PSNS 64

static u32 see(struct rf_psn_state *state, u8 opcode, u32 psn, u32 argument)
{
	struct rf_packet pkt = rf_test_packet(opcode, psn & RF_PSN_MASK, argument);

	return rf_psn_track(state, &pkt, TEST_MTU);
}

/* Rounds are exact while the marks suffice, and then at worst too high. Round 1 is always right. */
static void rounds_match_a_plain_count(struct kunit *test)
{
	struct rnd_state random;
	int run;

	rf_test_seed(test, &random);
	for (run = 0; run < 500; run++) {
		u32 base = RF_PSN_MASK - rf_test_below(&random, PSNS), oldest = 0, psn = 0;
		struct rf_psn_state state = {};
		u32 passes = 0, round;
		u16 sent[PSNS] = {};

		while (psn < PSNS) {
			round = see(&state, OP_SEND, base + psn, 0);
			sent[psn]++;
			if (passes <= RF_ROUND_MARKS || sent[psn] == 1)
				KUNIT_ASSERT_EQ(test, round, sent[psn]);
			KUNIT_ASSERT_GE(test, round, sent[psn]);
			if (rf_test_below(&random, 10)) {
				psn++;
			} else {
				oldest += rf_test_below(&random, (psn - oldest) / 2 + 1);
				psn = oldest;
				passes++;
			}
		}
	}
}

static void old_rounds_do_not_come_back_after_the_wrap(struct kunit *test)
{
	struct rf_psn_state state = {};
	u32 psn;

	see(&state, OP_SEND, 5, 0);
	KUNIT_EXPECT_EQ(test, see(&state, OP_SEND, 5, 0), 2);
	for (psn = 6; psn < 2 * RF_PSN_MASK; psn += 0x10000)
		KUNIT_ASSERT_EQ(test, see(&state, OP_SEND, psn, 0), 1);
}

static void nak_waits_for_the_responders_word(struct kunit *test)
{
	struct rf_packet write = rf_test_packet(OP_WRITE, 10, 0);
	struct rf_packet send = rf_test_packet(OP_SEND, 11, 0);
	struct rf_psn_state state;

	rf_psn_start(&state, 10, true);
	KUNIT_EXPECT_FALSE(test, rf_psn_in_sequence(&state, &send));
	rf_psn_forwarded(&state, &write, TEST_MTU);
	KUNIT_EXPECT_TRUE(test, rf_psn_in_sequence(&state, &send));
	KUNIT_EXPECT_FALSE(test, rf_psn_executed_before(&state, 11));
	see(&state, OP_ACK, 10, 0);
	KUNIT_EXPECT_TRUE(test, rf_psn_executed_before(&state, 11));
	see(&state, OP_ACK, 11, 0);
	KUNIT_EXPECT_FALSE(test, rf_psn_in_sequence(&state, &send));

	rf_psn_start(&state, 11, false);
	KUNIT_EXPECT_FALSE(test, rf_psn_in_sequence(&state, &send));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(rounds_match_a_plain_count),
	KUNIT_CASE(old_rounds_do_not_come_back_after_the_wrap),
	KUNIT_CASE(nak_waits_for_the_responders_word),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_psn", .test_cases = cases };

kunit_test_suite(suite);
