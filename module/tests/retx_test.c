// SPDX-License-Identifier: GPL-2.0
#include "core/packet/retx.h"
#include "test.h"

#define TIMEOUT_CODE 14
#define TIMEOUT_NS (4096ULL << TIMEOUT_CODE)
#define SEQUENCE_NAK RF_SYNDROME_NAK

/* PSNs in the calls below count from @base. Each packet takes a microsecond. */
struct script {
	struct rf_retx_tracker retx;
	u32 base;
	u64 now;
};

static void begin(struct script *s, u32 base)
{
	*s = (struct script){ .base = base };
	rf_retx_restart(&s->retx, TEST_MTU);
	rf_retx_set_timeout(&s->retx, TIMEOUT_CODE, 0);
}

static void tx(struct script *s, u8 opcode, u32 psn, u32 argument)
{
	struct rf_packet pkt = rf_test_packet(opcode, rf_psn_add(s->base, psn), argument);
	struct rf_episode episode;

	s->now += NSEC_PER_USEC;
	rf_retx_sent(&s->retx, &pkt, s->now, &episode);
}

static void rx(struct script *s, u8 opcode, u32 psn, u32 argument)
{
	struct rf_packet pkt = rf_test_packet(opcode, rf_psn_add(s->base, psn), argument);

	s->now += NSEC_PER_USEC;
	rf_retx_received(&s->retx, &pkt, s->now);
}

static u64 count(const struct script *s, int counter)
{
	struct rf_counters counters = {};

	rf_counters_add_wire(&counters, &s->retx.counters);
	return counters.value[counter];
}

static u64 episodes(const struct script *s, enum rdmafault_cause cause)
{
	return count(s, RDMAFAULT_C_RETRANSMITS + cause);
}

/* Each story takes PSNs 0 to 3, ends with all acknowledged, and returns the packets resent. */
static u32 all_goes_well(struct script *s)
{
	tx(s, OP_WRITE, 0, 0);
	tx(s, OP_READ, 1, 2);
	tx(s, OP_SEND, 3, 0);
	rx(s, OP_READ_RESP, 1, 0);
	rx(s, OP_READ_RESP, 2, 0);
	rx(s, OP_ACK, 3, 0);
	return 0;
}

static void send_four(struct script *s, u32 from)
{
	for (; from < 4; from++)
		tx(s, OP_SEND, from, 0);
}

static u32 tail_is_lost(struct script *s)
{
	send_four(s, 0);
	rx(s, OP_ACK, 1, 0);
	s->now += TIMEOUT_NS;
	send_four(s, 2);
	rx(s, OP_ACK, 3, 0);
	return 2;
}

static u32 middle_is_lost(struct script *s)
{
	send_four(s, 0);
	rx(s, OP_ACK, 1, SEQUENCE_NAK);
	send_four(s, 1);
	rx(s, OP_ACK, 3, 0);
	return 3;
}

static u32 nak_is_ignored(struct script *s)
{
	send_four(s, 0);
	rx(s, OP_ACK, 1, SEQUENCE_NAK);
	s->now += TIMEOUT_NS;
	send_four(s, 1);
	rx(s, OP_ACK, 3, 0);
	return 3;
}

/* rxe sends an RNR NAK and then a sequence NAK for the next request. A long wait follows. */
static u32 receiver_is_not_ready(struct script *s)
{
	send_four(s, 0);
	rx(s, OP_ACK, 2, RF_SYNDROME_RNR);
	rx(s, OP_ACK, 2, SEQUENCE_NAK);
	s->now += 10 * TIMEOUT_NS;
	send_four(s, 2);
	rx(s, OP_ACK, 3, 0);
	return 2;
}

/* The retry starts inside the READ, and a late ACK must not taint the next episode. */
static u32 read_response_is_lost(struct script *s)
{
	tx(s, OP_READ, 0, 2);
	send_four(s, 2);
	rx(s, OP_READ_RESP, 0, 0);
	rx(s, OP_ACK, 2, 0);
	tx(s, OP_READ, 1, 1);
	rx(s, OP_ACK, 3, 0);
	send_four(s, 2);
	rx(s, OP_READ_RESP, 1, 0);
	rx(s, OP_ACK, 3, 0);
	return 3;
}

static u32 timer_fires_as_the_ack_comes(struct script *s)
{
	send_four(s, 0);
	rx(s, OP_ACK, 3, 0);
	send_four(s, 3);
	rx(s, OP_ACK, 1, SEQUENCE_NAK);
	return 1;
}

static void any_run_of_stories_is_classified(struct kunit *test)
{
	static const struct story {
		u32 (*play)(struct script *s);
		int cause;
	} stories[] = {
		{ all_goes_well, -1 },
		{ tail_is_lost, RDMAFAULT_CAUSE_TIMEOUT },
		{ nak_is_ignored, RDMAFAULT_CAUSE_TIMEOUT },
		{ timer_fires_as_the_ack_comes, RDMAFAULT_CAUSE_TIMEOUT },
		{ middle_is_lost, RDMAFAULT_CAUSE_SEQUENCE },
		{ receiver_is_not_ready, RDMAFAULT_CAUSE_RNR },
		{ read_response_is_lost, RDMAFAULT_CAUSE_IMPLIED },
	};
	struct rnd_state random;
	struct script s;
	int run, step, cause;

	rf_test_seed(test, &random);
	for (run = 0; run < 300; run++) {
		u64 expected[__RDMAFAULT_CAUSE_COUNT] = {}, resent = 0;

		/* Every run crosses the wrap. */
		begin(&s, RF_PSN_MASK - rf_test_below(&random, 32));
		for (step = 0; step < 10; step++) {
			const struct story *story =
				&stories[rf_test_below(&random, ARRAY_SIZE(stories))];

			resent += story->play(&s);
			if (story->cause >= 0)
				expected[story->cause]++;
			s.base += 4;
			KUNIT_ASSERT_FALSE(test, rf_retx_awaits_response(&s.retx));
		}
		for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)
			KUNIT_ASSERT_EQ_MSG(test, episodes(&s, cause), expected[cause],
					    "run %d, cause %d", run, cause);
		KUNIT_ASSERT_EQ(test, count(&s, RDMAFAULT_C_RETRANSMITTED_PACKETS), resent);
	}
}

static void time_lost_runs_from_progress_to_progress(struct kunit *test)
{
	struct script s;

	begin(&s, 0);
	all_goes_well(&s);
	s.base += 4;
	s.now += NSEC_PER_SEC;
	tail_is_lost(&s);
	KUNIT_EXPECT_EQ(test, count(&s, RDMAFAULT_C_RECOVERY_NS), TIMEOUT_NS + 3 * NSEC_PER_USEC);
}

static void reads_beyond_our_memory_are_unknown(struct kunit *test)
{
	u32 last = 2 * RF_READ_RANGES_MAX, psn;
	struct script s;

	begin(&s, 0);
	for (psn = 0; psn <= last + 1; psn++)
		tx(&s, psn % 2 ? OP_WRITE : OP_READ, psn, 1);
	for (psn = 0; psn < last; psn += 2)
		rx(&s, OP_READ_RESP, psn, 0);
	rx(&s, OP_ACK, last + 1, 0);
	tx(&s, OP_READ, last, 1);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_UNKNOWN), 1);
}

static void duplicates_are_what_the_responder_has_had(struct kunit *test)
{
	struct script s;

	begin(&s, RF_PSN_MASK);
	rf_retx_expect(&s.retx, RF_PSN_MASK);
	rx(&s, OP_READ, 0, 3);
	rx(&s, OP_SEND, 4, 0);
	rx(&s, OP_SEND, 3, 0);
	tx(&s, OP_ACK, 3, RF_SYNDROME_RNR);
	rx(&s, OP_SEND, 3, 0);
	rx(&s, OP_SEND, 4, 0);
	KUNIT_EXPECT_EQ(test, count(&s, RDMAFAULT_C_DUPLICATES), 0);
	rx(&s, OP_READ, 2, 1);
	rx(&s, OP_SEND, 4, 0);
	KUNIT_EXPECT_EQ(test, count(&s, RDMAFAULT_C_DUPLICATES), 2);
	KUNIT_EXPECT_EQ(test, count(&s, RDMAFAULT_C_NAKS_SENT + RDMAFAULT_NAK_RNR), 1);
}

static void a_nak_from_before_the_start_is_evidence(struct kunit *test)
{
	struct script s;

	begin(&s, 0);
	send_four(&s, 2);
	rx(&s, OP_ACK, 1, SEQUENCE_NAK);
	send_four(&s, 1);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_SEQUENCE), 1);
}

/* rxe does this when a duplicate WRITE's ACK, for the last PSN, comes between two READs' data. */
static void a_skip_may_be_acted_on_late(struct kunit *test)
{
	struct script s;

	begin(&s, 100);
	tx(&s, OP_READ, 0, 1);
	tx(&s, OP_WRITE, 1, 0);
	rx(&s, OP_ACK, 1, 0);
	rx(&s, OP_READ_RESP, 0, 0);
	tx(&s, OP_READ, 0, 1);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_IMPLIED), 1);
	tx(&s, OP_READ, 0, 1);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_IMPLIED), 1);
}

/* rxe does this when two requests are swapped, and the responses queue up before it reads them. */
static void naks_may_be_acted_on_late(struct kunit *test)
{
	struct script s;

	begin(&s, 0);
	send_four(&s, 0);
	rx(&s, OP_ACK, 0, SEQUENCE_NAK);
	rx(&s, OP_ACK, 0, 0);
	rx(&s, OP_ACK, 1, SEQUENCE_NAK);
	send_four(&s, 0);
	send_four(&s, 1);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_SEQUENCE), 2);
	rx(&s, OP_ACK, 1, SEQUENCE_NAK);
	rx(&s, OP_ACK, 1, 0);
	send_four(&s, 1);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_SEQUENCE), 3);
	s.now += TIMEOUT_NS;
	send_four(&s, 0);
	KUNIT_EXPECT_EQ(test, episodes(&s, RDMAFAULT_CAUSE_TIMEOUT), 1);
}

static void data_assumed_received_is_not_awaited(struct kunit *test)
{
	struct rf_packet ack = rf_test_packet(OP_ACK, 3, 0);
	struct script s;

	begin(&s, 0);
	tx(&s, OP_READ, 0, 3);
	tx(&s, OP_SEND, 3, 0);
	rx(&s, OP_READ_RESP, 0, 0);
	KUNIT_EXPECT_TRUE(test, rf_retx_skips_data(&s.retx, &ack));
	KUNIT_EXPECT_EQ(test, rf_retx_assume_data_received(&s.retx, &ack), 2);
	rx(&s, OP_ACK, 3, 0);
	KUNIT_EXPECT_FALSE(test, rf_retx_awaits_response(&s.retx));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_nak_from_before_the_start_is_evidence),
	KUNIT_CASE(a_skip_may_be_acted_on_late),
	KUNIT_CASE(naks_may_be_acted_on_late),
	KUNIT_CASE(data_assumed_received_is_not_awaited),
	KUNIT_CASE(any_run_of_stories_is_classified),
	KUNIT_CASE(time_lost_runs_from_progress_to_progress),
	KUNIT_CASE(reads_beyond_our_memory_are_unknown),
	KUNIT_CASE(duplicates_are_what_the_responder_has_had),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_retx", .test_cases = cases };

kunit_test_suite(suite);
