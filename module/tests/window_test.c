// SPDX-License-Identifier: GPL-2.0
#include "core/nic/window.h"
#include "test.h"

#define MS NSEC_PER_MSEC
#define FIRST_PSN 0xfffffd
#define REQUESTS_MAX 64
#define SEQUENCE_NAK (RF_SYNDROME_NAK | RDMAFAULT_NAK_SEQUENCE)

enum { OP_READ_FIRST = 0x0d, OP_READ_MIDDLE, OP_READ_LAST };

struct window_test {
	struct rf_window window;
	struct rf_request requests[REQUESTS_MAX];
	u32 count;
	u32 end;
	u64 now;
};

static int init(struct kunit *test)
{
	struct window_test *t = kunit_kzalloc(test, sizeof(*t), GFP_KERNEL);

	if (!t)
		return -ENOMEM;
	t->window = (struct rf_window){
		&rf_nic_profiles[RF_NIC_CONNECTX6], .timeout = 14, .retry_cnt = 2, .rnr_retry = 1
	};
	t->end = FIRST_PSN;
	t->now = NSEC_PER_SEC;
	test->priv = t;
	return 0;
}

/* 'w' is a WRITE that asks for an ACK, '-' one that does not, and a digit a READ of that length. */
static void add(struct window_test *t, const char *requests)
{
	for (; *requests; requests++) {
		struct rf_packet pkt = isdigit(*requests) ?
			rf_test_packet(OP_READ, t->end, *requests - '0') :
			rf_test_packet(OP_WRITE, t->end, 0);
		struct rf_request *request = &t->requests[t->count++];

		pkt.flags |= *requests == 'w' ? RF_PKT_ACK_REQUESTED : 0;
		*request = rf_request_of(&pkt, TEST_MTU);
		t->end = request->end;
		rf_window_add(&t->window, request);
	}
}

/* Return: how many requests were transmitted. */
static u32 send_all(struct window_test *t)
{
	u32 count;

	for (count = 0; t->window.next; count++)
		rf_window_sent(&t->window, t->now);
	return count;
}

/* @offset counts from the first PSN. */
static enum rf_response_verdict respond(struct window_test *t, u8 opcode, s32 offset, u8 syndrome)
{
	struct rf_packet pkt = rf_test_packet(opcode, rf_psn_add(FIRST_PSN, offset), syndrome);
	enum rf_response_verdict verdict = rf_window_respond(&t->window, &pkt, t->now);

	while (rf_window_take(&t->window, false))
		;
	return verdict;
}

static enum rf_timer_event tick_when_due(struct window_test *t, bool in_queues)
{
	t->now = max(t->now, rf_window_due(&t->window, t->now));
	return rf_window_tick(&t->window, in_queues, t->now);
}

static void timer_runs_only_while_an_answer_is_owed(struct kunit *test)
{
	struct window_test *t = test->priv;
	u32 resends = 0;

	add(t, "--");
	send_all(t);
	KUNIT_EXPECT_EQ(test, rf_window_due(&t->window, t->now), RF_NEVER);
	add(t, "w");
	send_all(t);
	while (tick_when_due(t, false) == RF_TIMER_WENT_BACK)
		resends += send_all(t) == 3;
	KUNIT_EXPECT_EQ(test, resends, 5);
	KUNIT_EXPECT_EQ(test, div64_u64(t->now, MS), 1977);
}

static void queues_put_off_a_retransmission_but_not_the_failure(struct kunit *test)
{
	struct window_test *t = test->priv;

	add(t, "w");
	send_all(t);
	KUNIT_EXPECT_EQ(test, tick_when_due(t, true), RF_TIMER_NONE);
	KUNIT_EXPECT_EQ(test, tick_when_due(t, false), RF_TIMER_WENT_BACK);
	KUNIT_EXPECT_EQ(test, div64_u64(t->now, MS), 1047);
	while (tick_when_due(t, true) == RF_TIMER_NONE)
		;
	KUNIT_EXPECT_EQ(test, div64_u64(t->now, MS), 1977);
}

static void nak_becomes_an_ack_and_uses_a_retry(struct kunit *test)
{
	struct window_test *t = test->priv;

	add(t, "wwww");
	send_all(t);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 1, SEQUENCE_NAK), RF_RESPONSE_AS_ACK);
	KUNIT_EXPECT_EQ(test, send_all(t), 3);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 1, SEQUENCE_NAK), RF_RESPONSE_DISCARD);
	KUNIT_EXPECT_EQ(test, send_all(t), 3);
	respond(t, OP_ACK, 1, SEQUENCE_NAK);
	KUNIT_EXPECT_EQ(test, send_all(t), 0);
	KUNIT_EXPECT_EQ(test, tick_when_due(t, false), RF_TIMER_EXHAUSTED);
}

static void rnr_nak_reaches_rxe_only_when_the_retries_are_spent(struct kunit *test)
{
	struct window_test *t = test->priv;

	add(t, "ww");
	send_all(t);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 0, RF_SYNDROME_RNR | 20), RF_RESPONSE_DISCARD);
	KUNIT_EXPECT_EQ(test, div64_u64(t->window.resume_at, MS), 1034);
	KUNIT_EXPECT_EQ(test, send_all(t), 2);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 0, SEQUENCE_NAK), RF_RESPONSE_DISCARD);
	KUNIT_EXPECT_EQ(test, send_all(t), 0);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 0, RF_SYNDROME_RNR | 20), RF_RESPONSE_FATAL);
}

static void read_resumes_one_packet_early(struct kunit *test)
{
	struct window_test *t = test->priv;

	add(t, "w5w");
	send_all(t);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_FIRST, 1, 0), RF_RESPONSE_PASS);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_MIDDLE, 2, 0), RF_RESPONSE_PASS);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_MIDDLE, 3, 0), RF_RESPONSE_PASS);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_LAST, 5, 0), RF_RESPONSE_DISCARD);
	KUNIT_EXPECT_EQ(test, rf_window_read_skip(&t->window), 2);
	KUNIT_EXPECT_EQ(test, send_all(t), 2);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 6, 0), RF_RESPONSE_DISCARD);
	KUNIT_EXPECT_EQ(test, send_all(t), 0);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_FIRST, 3, 0), RF_RESPONSE_DISCARD);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_MIDDLE, 4, 0), RF_RESPONSE_PASS);
	KUNIT_EXPECT_EQ(test, respond(t, OP_READ_LAST, 5, 0), RF_RESPONSE_PASS);
	KUNIT_EXPECT_EQ(test, respond(t, OP_ACK, 6, 0), RF_RESPONSE_PASS);
	KUNIT_EXPECT_NULL(test, t->window.oldest);
}

static void request_out_of_sequence_stays_out(struct kunit *test)
{
	struct window_test *t = test->priv;

	add(t, "w3");
	KUNIT_EXPECT_TRUE(test, rf_window_accepts(&t->window, rf_psn_add(FIRST_PSN, 4)));
	KUNIT_EXPECT_FALSE(test, rf_window_accepts(&t->window, rf_psn_add(FIRST_PSN, 5)));
	KUNIT_EXPECT_FALSE(test, rf_window_accepts(&t->window, FIRST_PSN));
}

static bool awaits_data(const struct window_test *t, u32 psn)
{
	const struct rf_request *request = t->requests;

	while (rf_psn_diff(request->end, psn) <= 0)
		request++;
	return request->flags & RF_PKT_AWAITS_DATA;
}

/* Whatever arrives, rxe sees the PSNs in order, and none of a READ without its data. */
static void random_responses_never_skip_data(struct kunit *test)
{
	static const u8 opcodes[] = { OP_READ_FIRST, OP_READ_MIDDLE, OP_READ_LAST, OP_READ_RESP,
				      OP_ACK, OP_ACK };
	struct window_test *t = test->priv;
	struct rnd_state random;

	rf_test_seed(test, &random);
	while (t->count < REQUESTS_MAX)
		add(t, (char[]){ "ww-1234"[rf_test_below(&random, 7)], 0 });
	t->window.retry_cnt = 7;
	while (t->window.oldest) {
		u8 opcode = opcodes[rf_test_below(&random, ARRAY_SIZE(opcodes))];
		u32 psn = t->window.acked;
		s32 offset = rf_psn_diff(psn, FIRST_PSN) + rf_test_below(&random, 8) - 2;
		enum rf_response_verdict verdict;

		if (t->window.next && rf_test_below(&random, 2))
			rf_window_sent(&t->window, t->now);
		verdict = respond(t, opcode, offset, rf_test_below(&random, 8) ? 0 : SEQUENCE_NAK);
		t->window.naks = 0;
		KUNIT_ASSERT_EQ(test, verdict == RF_RESPONSE_DISCARD, psn == t->window.acked);
		KUNIT_ASSERT_LE(test, rf_psn_diff(t->window.acked, t->window.high), 0);
		for (; psn != t->window.acked; psn = rf_psn_add(psn, 1))
			KUNIT_ASSERT_EQ(test, awaits_data(t, psn),
					verdict == RF_RESPONSE_PASS && opcode != OP_ACK &&
					psn == rf_psn_add(FIRST_PSN, offset));
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(timer_runs_only_while_an_answer_is_owed),
	KUNIT_CASE(queues_put_off_a_retransmission_but_not_the_failure),
	KUNIT_CASE(nak_becomes_an_ack_and_uses_a_retry),
	KUNIT_CASE(rnr_nak_reaches_rxe_only_when_the_retries_are_spent),
	KUNIT_CASE(read_resumes_one_packet_early),
	KUNIT_CASE(request_out_of_sequence_stays_out),
	KUNIT_CASE(random_responses_never_skip_data),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_window", .init = init, .test_cases = cases };

kunit_test_suite(suite);
