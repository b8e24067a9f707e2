// SPDX-License-Identifier: GPL-2.0
#include "core/packet/guard.h"
#include "test.h"

/* PSNs in these tests count from here, so that each test crosses the wrap. */
#define BASE (RF_PSN_MASK - 2)
#define NAK_SEQUENCE (RF_SYNDROME_NAK | RDMAFAULT_NAK_SEQUENCE)
#define NAK_ACCESS (RF_SYNDROME_NAK | RDMAFAULT_NAK_ACCESS)

enum {
	OP_WRITE_FIRST = 0x06,
	OP_WRITE_LAST = 0x08,
	OP_RESP_FIRST = 0x0d,
	OP_RESP_MIDDLE = 0x0e,
	OP_RESP_LAST = 0x0f,
	OP_ATOMIC_ACK = 0x12,
	OP_ATOMIC = 0x14,
};

struct requester {
	struct rf_retx_tracker retx;
	struct rf_guard guard;
	bool guarded;
	bool fails_on_nak_in_read;
};

static struct requester *requester_new(struct kunit *test, bool guarded)
{
	struct requester *qp = kunit_kzalloc(test, sizeof(*qp), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, qp);
	rf_retx_restart(&qp->retx, TEST_MTU);
	qp->guarded = guarded;
	return qp;
}

static u8 tx(struct requester *qp, u8 opcode, u32 psn, u32 packets)
{
	struct rf_packet pkt = rf_test_packet(opcode, rf_psn_add(BASE, psn), packets);
	struct rf_episode episode;

	rf_retx_sent(&qp->retx, &pkt, 1, &episode);
	return qp->guarded ? rf_guard_sent(&qp->guard, &qp->retx, &pkt) : 0;
}

static bool passes(struct requester *qp, u8 opcode, u32 psn, u32 syndrome)
{
	struct rf_packet pkt = rf_test_packet(opcode, rf_psn_add(BASE, psn), syndrome);

	if (qp->guarded &&
	    rf_guard_received(&qp->guard, &qp->retx, &pkt, qp->fails_on_nak_in_read))
		return false;
	rf_retx_received(&qp->retx, &pkt, 1);
	return true;
}

static void only_acks_of_writes_and_sends_pass(struct kunit *test)
{
	int late;
	u32 psn;

	/* The result is the same if the guard starts late, from the retransmit tracker. */
	for (late = 0; late < 2; late++) {
		struct requester *qp = requester_new(test, !late);

		tx(qp, OP_WRITE, 0, 0);
		tx(qp, OP_ATOMIC, 1, 0);
		tx(qp, OP_READ, 2, 3);
		tx(qp, OP_SEND, 5, 0);
		qp->guarded = true;
		/* The ACK of the SEND is an implied NAK. Nothing has PSN 6. */
		for (psn = 0; psn <= 6; psn++)
			KUNIT_EXPECT_EQ(test, passes(qp, OP_ACK, psn, 0), psn == 0 || psn == 5);
		KUNIT_EXPECT_TRUE(test, qp->retx.requester.implied.present);
	}
}

/* rxe may have discarded the response, and still be waiting for it. */
static void ack_of_an_answered_atomic_is_withheld(struct kunit *test)
{
	struct requester *qp = requester_new(test, true);

	tx(qp, OP_ATOMIC, 0, 0);
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ATOMIC_ACK, 0, 0));
	KUNIT_EXPECT_FALSE(test, passes(qp, OP_ACK, 0, 0));
}

static void stale_ack_is_withheld_once_a_read_has_begun(struct kunit *test)
{
	struct requester *qp = requester_new(test, true);

	tx(qp, OP_WRITE, 0, 0);
	tx(qp, OP_READ, 1, 3);
	tx(qp, OP_WRITE, 4, 0);
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, 0, 0));
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, 0, 0));
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_RESP_FIRST, 1, 0));
	KUNIT_EXPECT_FALSE(test, passes(qp, OP_ACK, 0, 0));
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, 4, 0));

	/* The READ's response may still be in rxe's queue when it goes back. */
	tx(qp, OP_WRITE, 0, 0);
	KUNIT_EXPECT_FALSE(test, passes(qp, OP_ACK, 0, 0));
}

static void guard_that_starts_inside_a_read_withholds_stale_acks(struct kunit *test)
{
	struct requester *qp = requester_new(test, false);

	tx(qp, OP_WRITE, 0, 0);
	tx(qp, OP_READ, 1, 3);
	passes(qp, OP_RESP_FIRST, 1, 0);
	qp->guarded = true;
	KUNIT_EXPECT_FALSE(test, passes(qp, OP_ACK, 0, 0));
}

static void nak_is_withheld_only_inside_a_read_from_an_old_rxe(struct kunit *test)
{
	int old;

	for (old = 0; old < 2; old++) {
		struct requester *qp = requester_new(test, true);

		qp->fails_on_nak_in_read = old;
		tx(qp, OP_READ, 0, 3);
		tx(qp, OP_READ, 3, 3);
		KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, 0, NAK_SEQUENCE));
		KUNIT_EXPECT_TRUE(test, passes(qp, OP_RESP_FIRST, 0, 0));
		KUNIT_EXPECT_NE(test, passes(qp, OP_ACK, 1, NAK_ACCESS), (bool)old);
		KUNIT_EXPECT_TRUE(test, passes(qp, OP_RESP_MIDDLE, 1, 0));
		KUNIT_EXPECT_NE(test, passes(qp, OP_ACK, 2, NAK_SEQUENCE), (bool)old);
		KUNIT_EXPECT_TRUE(test, passes(qp, OP_RESP_LAST, 2, 0));
		KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, 3, NAK_ACCESS));
	}
}

static void ack_is_repeated_when_its_long_message_is_resent(struct kunit *test)
{
	struct requester *qp = requester_new(test, true);

	tx(qp, OP_ATOMIC, 0, 0);
	tx(qp, OP_WRITE_FIRST, 1, 0);
	KUNIT_EXPECT_EQ(test, tx(qp, OP_WRITE_LAST, 2, 0), 0);
	tx(qp, OP_WRITE, 3, 0);
	tx(qp, OP_READ, 4, 2);

	/* While the atomic's data is awaited, the ACK is only an implied NAK. */
	passes(qp, OP_ACK, 2, 0);
	KUNIT_EXPECT_EQ(test, tx(qp, OP_WRITE_LAST, 2, 0), 0);

	passes(qp, OP_ATOMIC_ACK, 0, 0);
	passes(qp, OP_ACK, 2, 0);
	passes(qp, OP_ACK, 3, 0);
	KUNIT_EXPECT_EQ(test, tx(qp, OP_WRITE_FIRST, 1, 0), 0);
	KUNIT_EXPECT_EQ(test, tx(qp, OP_WRITE_LAST, 2, 0), RF_SYNDROME_ACK);
	KUNIT_EXPECT_EQ(test, tx(qp, OP_WRITE, 3, 0), 0);

	/* Once the READ may have begun, an ACK is not safe. An old rxe gets this NAK too. */
	qp->fails_on_nak_in_read = true;
	passes(qp, OP_RESP_FIRST, 4, 0);
	KUNIT_EXPECT_EQ(test, tx(qp, OP_WRITE_LAST, 2, 0), NAK_SEQUENCE);
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, 2, NAK_SEQUENCE));
}

static void read_longer_than_the_window_leaves_no_psn_ackable(struct kunit *test)
{
	struct requester *qp = requester_new(test, true);
	u32 psn;

	for (psn = 0; psn < RF_GUARD_PSNS; psn++)
		tx(qp, OP_WRITE, psn, 0);
	tx(qp, OP_READ, RF_GUARD_PSNS, 1000);
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, RF_GUARD_PSNS - 1, 0));
	tx(qp, OP_WRITE, RF_GUARD_PSNS + 1000, 0);
	for (psn = RF_GUARD_PSNS; psn < RF_GUARD_PSNS + 1000; psn++)
		KUNIT_ASSERT_FALSE(test, passes(qp, OP_ACK, psn, 0));
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, psn, 0));
}

/* There are more READ ranges than the tracker records, and one response has a corrupted PSN. */
static void resend_is_always_acknowledged(struct kunit *test)
{
	struct requester *qp = requester_new(test, false);
	u32 psn, last = 2 * RF_READ_RANGES_MAX + 2;

	for (psn = 0; psn <= last + 1; psn++)
		tx(qp, psn % 2 ? OP_ATOMIC : OP_WRITE, psn, 0);
	qp->guarded = true;
	KUNIT_EXPECT_FALSE(test, passes(qp, OP_ACK, last + 1, 0));
	passes(qp, OP_RESP_MIDDLE, last + 100, 0);
	for (psn = 0; psn <= last; psn++)
		tx(qp, psn % 2 ? OP_ATOMIC : OP_WRITE, psn, 0);
	KUNIT_EXPECT_TRUE(test, passes(qp, OP_ACK, last, 0));
}

static void old_read_withholds_nothing_after_the_wrap(struct kunit *test)
{
	struct requester *qp = requester_new(test, true);
	u32 psn;

	tx(qp, OP_READ, 0, 2);
	passes(qp, OP_RESP_FIRST, 0, 0);
	passes(qp, OP_RESP_LAST, 1, 0);
	for (psn = 2; psn < 2 * RF_PSN_MASK; psn += 0x10000) {
		tx(qp, OP_WRITE, psn, 0);
		KUNIT_ASSERT_TRUE(test, passes(qp, OP_ACK, psn, 0));
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(only_acks_of_writes_and_sends_pass),
	KUNIT_CASE(ack_of_an_answered_atomic_is_withheld),
	KUNIT_CASE(stale_ack_is_withheld_once_a_read_has_begun),
	KUNIT_CASE(guard_that_starts_inside_a_read_withholds_stale_acks),
	KUNIT_CASE(nak_is_withheld_only_inside_a_read_from_an_old_rxe),
	KUNIT_CASE(ack_is_repeated_when_its_long_message_is_resent),
	KUNIT_CASE(read_longer_than_the_window_leaves_no_psn_ackable),
	KUNIT_CASE(resend_is_always_acknowledged),
	KUNIT_CASE(old_read_withholds_nothing_after_the_wrap),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_guard", .test_cases = cases };

kunit_test_suite(suite);
