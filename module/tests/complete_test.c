// SPDX-License-Identifier: GPL-2.0
/* The errors and completions that the verbs engine shows to the owner of a QP. */
#include "fake_qp.h"

static void share_cq(struct fake_qp *qp)
{
	qp->vqp.cqs[RX] = qp->vqp.cqs[TX];
}

static int move_to(struct fake_qp *qp, u32 state)
{
	int err = fake_modify(qp, &(struct rf_qp_attr){ RF_QP_STATE, state });

	fake_wait(qp, 0);
	return err;
}

static void failed_request_comes_before_the_flushes_of_receives(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	share_cq(qp);
	fake_arm(qp, "status 12 nth 1");
	POST("rr");
	POST("ww");
	KUNIT_EXPECT_GT(test, qp->notifications, 0);
	EXPECT_POLL(TX, "3:12 1:5 2:5 4:5");
}

static void receive_with_the_same_id_is_flushed_in_its_place(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	share_cq(qp);
	fake_arm(qp, "status 9");
	POST("rrr");
	qp->last_id = 0;
	POST("w");
	EXPECT_POLL(TX, "1:9 1:5 2:5 3:5");
}

static void failed_request_follows_successes_that_were_not_polled(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_UC;
	fake_arm(qp, "status 4 nth 3");
	POST("wwww");
	EXPECT_CALLS("1 2");
	EXPECT_AFTER(1000 * MS, "sqe");
	EXPECT_POLL(TX, "1:0 2:0 3:4 4:5");
}

static void error_of_the_device_wins(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->failing_id = 1;
	fake_arm(qp, "status 12 nth 2");
	POST("www");
	fake_wait(qp, 1000 * MS);
	EXPECT_POLL(TX, "1:10 2:5 3:5");
}

static void vendor_err_is_the_rules_or_the_drivers(struct kunit *test)
{
	static const struct {
		enum rf_driver driver;
		const char *rule, *completion;
	} rows[] = {
		{ RF_DRIVER_OTHER, "status 12", "1:12" },
		{ RF_DRIVER_OTHER, "status 12 vendor_err 0xffffffff", "1:12/ffffffff" },
		{ RF_DRIVER_MLX5, "status 13", "1:13/87" },
		{ RF_DRIVER_MLX5, "status 13 vendor_err 0", "1:13" },
		{ RF_DRIVER_MLX5, "status 21", "1:21" },
		{ RF_DRIVER_MLX5, "at verbs drop", "1:12/81" },
		{ RF_DRIVER_MLX5, "dir rx status 9", "1:9/8a" },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		bool receives = strstr(rows[i].rule, "rx");
		struct fake_qp *qp = fake_qp_new(test);

		qp->vqp.driver = rows[i].driver;
		fake_arm(qp, rows[i].rule);
		POST(receives ? "r" : "w");
		fake_wait(qp, 1000 * MS);
		EXPECT_POLL(receives ? RX : TX, rows[i].completion);
	}
}

static void finished_unsignalled_sends_are_not_flushed(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "status 12 nth 3");
	POST("uuww");
	EXPECT_CALLS("1 2");
	EXPECT_AFTER(100 * MS, "err 4");
	EXPECT_POLL(TX, "3:12 4:5");
}

static void only_some_drivers_show_which_queue_a_flush_is_from(struct kunit *test)
{
	int bnxt_re;

	for (bnxt_re = 0; bnxt_re < 2; bnxt_re++) {
		struct fake_qp *qp = fake_qp_new(test);

		qp->vqp.driver = bnxt_re ? RF_DRIVER_BNXT_RE : RF_DRIVER_OTHER;
		share_cq(qp);
		fake_arm(qp, "status 12 nth 2");
		POST("r");
		qp->last_id = 0;
		POST("uw");
		/* The other drivers have no flush for the send, and the receive's must not go. */
		qp->queued[TX] = bnxt_re;
		fake_wait(qp, 100 * MS);
		EXPECT_POLL(TX, "2:12 1:5");
	}
}

static void receives_that_were_never_counted_are_flushed(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	share_cq(qp);
	qp->queue[RX][qp->queued[RX]++] = (struct fake_wr){ .id = 1 };
	rf_vqp_forget_outstanding(&qp->vqp);
	fake_arm(qp, "status 12 nth 2");
	POST("uw");
	qp->queued[TX] = 0;
	fake_wait(qp, 100 * MS);
	EXPECT_POLL(TX, "2:12 1:5");
}

static void later_send_with_the_id_of_a_finished_one_is_flushed(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "status 12 nth 2");
	POST("uw");
	qp->queued[TX] = 0;
	fake_wait(qp, 100 * MS);
	qp->last_id = 0;
	POST("w");
	EXPECT_POLL(TX, "2:12 1:5");
}

static void send_error_leaves_a_ud_qp_in_sqe(struct kunit *test)
{
	struct rf_qp_attr rts = { RF_QP_STATE | RF_QP_CUR_STATE, RDMAFAULT_STATE_RTS };
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_UD;
	fake_arm(qp, "status 4 nth 1");
	POST("ss");
	fake_delete_rules(qp);
	POST("s");
	POST("r");
	EXPECT_CALLS("sqe 4");
	KUNIT_EXPECT_EQ(test, rf_vqp_queried(&qp->vqp, RDMAFAULT_STATE_RTS), RDMAFAULT_STATE_SQE);
	EXPECT_POLL(RX, "4:0");

	KUNIT_EXPECT_EQ(test, fake_modify(qp, &rts), 0);
	KUNIT_EXPECT_EQ(test, rts.mask, RF_QP_STATE);
	KUNIT_EXPECT_EQ(test, rf_vqp_queried(&qp->vqp, RDMAFAULT_STATE_RTS), RDMAFAULT_STATE_RTS);
	EXPECT_POLL(TX, "1:4 2:5 3:5");
	POST("s");
	EXPECT_POLL(TX, "5:0");
	KUNIT_EXPECT_TRUE(test, rf_vqp_is_idle(&qp->vqp));
}

static void qp1_always_recovers_and_keeps_its_order(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_GSI;
	fake_arm(qp, "type gsi status 4 nth 1");
	fake_arm(qp, "type gsi fail modify_qp");
	POST("ss");
	KUNIT_EXPECT_EQ(test, move_to(qp, RDMAFAULT_STATE_RTS), 0);
	POST("s");
	EXPECT_POLL(TX, "1:4 2:5 3:0");
}

static void unpolled_flushes_fill_the_send_queue(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_UD;
	fake_arm(qp, "status 4");
	POST("ssss");
	EXPECT_REFUSED("s", -ENOMEM, 5);
}

static void requests_that_a_fatal_device_refuses_are_flushed_in_order(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	share_cq(qp);
	qp->info.user = true;
	POST("r");
	POST("w");
	fake_arm(qp, "at verbs delay 1ms");
	fake_arm(qp, "at verbs rnr hold 1ms");
	POST("wu");
	POST("r");
	qp->post_error = -EIO;
	qp->slow = true;
	fake_wait(qp, MS);
	EXPECT_POLL(TX, "");
	qp->slow = false;
	EXPECT_POLL(TX, "1:5 2:5 3:5 4:5 5:5");
}

static void drain_marker_comes_after_refused_requests(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	share_cq(qp);
	POST("r");
	POST("w");
	fake_arm(qp, "at verbs delay 60s");
	POST("w");
	qp->post_error = -EIO;
	move_to(qp, RDMAFAULT_STATE_ERR);
	/* A fatal mlx5 flushes the whole send queue before the receive. */
	qp->queued[RX] = 0;
	qp->queue[TX][qp->queued[TX]++] = (struct fake_wr){ .id = 99 };
	EXPECT_POLL(TX, "2:5 3:5 99:5");
}

static void made_up_flush_follows_sends_from_before_the_rule(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.user = true;
	POST("ww");
	rf_vqp_forget_outstanding(&qp->vqp);
	fake_arm(qp, "at verbs delay 60s");
	POST("w");
	qp->post_error = -EINVAL;
	qp->slow = true;
	move_to(qp, RDMAFAULT_STATE_ERR);
	EXPECT_POLL(TX, "");
	qp->slow = false;
	EXPECT_POLL(TX, "1:5 2:5");
	fake_wait(qp, 100 * MS);
	EXPECT_POLL(TX, "3:5");
}

static void made_up_flush_outlasts_a_device_that_loses_requests(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	u32 notifications;

	POST("w");
	fake_arm(qp, "at verbs delay 60s");
	POST("w");
	qp->vqp.ignores_late_posts = true;
	qp->slow = true;
	move_to(qp, RDMAFAULT_STATE_ERR);
	notifications = qp->notifications;
	EXPECT_POLL(TX, "");
	fake_wait(qp, 1000 * MS);
	KUNIT_EXPECT_EQ(test, qp->notifications, notifications + 1);
	EXPECT_POLL(TX, "2:5");
}

static void busy_cq_does_not_starve_the_failed_request(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	const void *cq = qp->vqp.cqs[TX];
	struct rf_wc wc;
	int polls = 0;

	fake_arm(qp, "status 12");
	POST("w");
	do {
		rf_vqp_count_poll(&qp->vqp, cq);
	} while (++polls < 100 && !rf_vqp_poll(&qp->vqp, cq, 16, &wc));
	KUNIT_EXPECT_EQ(test, polls, 17);
}

static void retries_longer_than_a_hold_take_their_whole_time(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->vqp.timeout = 25;
	fake_arm(qp, "at verbs drop");
	POST("w");
	fake_wait(qp, 3 * (4096ULL << 25) - 1);
	EXPECT_CALLS("");
	fake_wait(qp, RF_HOLD_MAX_NS);
	EXPECT_POLL(TX, "1:12");
}

static void failure_waits_while_earlier_sends_go_on_completing(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	int i;

	fake_arm(qp, "at verbs opcode send drop");
	POST("wwws");
	EXPECT_CALLS("1 2 3");
	for (i = 0; i < 3; i++) {
		fake_wait(qp, 900 * MS);
		EXPECT_CALLS("");
		qp->queued[TX] = 1;
		fake_poll(qp, TX);
	}
	fake_wait(qp, MS);
	EXPECT_CALLS("err");
}

static void failure_waits_for_a_send_that_was_itself_held(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs opcode write delay 5s");
	fake_arm(qp, "opcode send status 12");
	POST("ws");
	EXPECT_AFTER(5000 * MS, "1");
	EXPECT_POLL(TX, "1:0");
	EXPECT_AFTER(MS, "err");
}

static void qp_with_no_timeout_never_runs_out_of_retries(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->vqp.timeout = 0;
	fake_arm(qp, "at verbs drop");
	POST("w");
	fake_wait(qp, 300 * RF_HOLD_MAX_NS);
	EXPECT_CALLS("");
}

static void rc_qp_outlives_only_a_short_down(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "down for 100ms");
	POST("w");
	EXPECT_AFTER(100 * MS, "1");
	EXPECT_POLL(TX, "1:0");
	fake_arm(qp, "down for 1s");
	POST("w");
	EXPECT_AFTER(3 * ACK_TIMEOUT_NS, "err");
	EXPECT_POLL(TX, "2:12");
}

static void unreliable_sends_vanish_and_complete_in_order(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_UC;
	fake_arm(qp, "down start 1ms period 2ms");
	POST("w");
	fake_wait(qp, MS);
	POST("uw");
	fake_wait(qp, MS);
	POST("w");
	fake_wait(qp, MS);
	POST("w");
	EXPECT_CALLS("1 4");
	EXPECT_POLL(TX, "1:0 3:0 4:0 5:0");
}

static void fatal_device_refuses_posts_until_the_owner_drains(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	POST("w");
	fake_arm(qp, "fatal");
	fake_wait(qp, 0);
	EXPECT_CALLS("1 err");
	EXPECT_REFUSED("w", -EIO, 2);
	EXPECT_REFUSED("r", -EIO, 3);
	KUNIT_EXPECT_EQ(test, move_to(qp, RDMAFAULT_STATE_ERR), 0);
	POST("w");
	EXPECT_POLL(TX, "1:5 4:5");
	KUNIT_EXPECT_EQ(test, move_to(qp, RDMAFAULT_STATE_RESET), 0);
	KUNIT_EXPECT_EQ(test, move_to(qp, RDMAFAULT_STATE_INIT), -ENOLINK);
}

static void fatal_device_leaves_qp1_able_to_recover(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_GSI;
	fake_arm(qp, "fatal for 1s");
	POST("r");
	EXPECT_REFUSED("s", -EIO, 2);
	fake_wait(qp, 1000 * MS);
	POST("s");
	EXPECT_CALLS("1 3");
}

/* Return: the IDs in @report, which must each be higher than @last and than the one before. */
static u64 ids_in_order(struct kunit *test, const char *report, u64 *last)
{
	u64 ids = 0, id = 0;

	for (; *report; report++) {
		if (*report == ':') {
			KUNIT_ASSERT_GT(test, id, *last);
			*last = id;
			ids |= 1ULL << id;
		}
		id = isdigit(*report) ? id * 10 + *report - '0' : 0;
	}
	return ids;
}

/* Whatever the rules and the device, every accepted send completes once, and in order. */
static void random_faults_lose_and_reorder_nothing(struct kunit *test)
{
	static const char *const rules[] = {
		"at verbs delay 3ms jitter 3ms prob 30%", "at verbs drop prob 20%",
		"fail post_send prob 20%", "corrupt rkey prob 20%", "status 9 prob 2%",
		"event COMM_EST prob 20%", "event QP_FATAL prob 2%", "qp_error prob 2%",
		"down period 300ms duty 20%",
	};
	static const char *const chains[] = { "w", "sw", "iww", "wm", "ssss", "wwx" };
	struct rnd_state random;
	int round, i;

	rf_test_seed(test, &random);
	for (round = 0; round < 200; round++) {
		struct fake_qp *qp = fake_qp_new(test);
		u64 accepted = 0, completed = 0, last = 0, bad, first;

		qp->info.type = round % 2 ? RDMAFAULT_QPT_UC : RDMAFAULT_QPT_RC;
		qp->vqp.ignores_late_posts = round % 3;
		for (i = 0; i < FAKE_RULES; i++)
			fake_arm(qp, rules[rf_test_below(&random, ARRAY_SIZE(rules))])
				->binding.state.ordinal = round * FAKE_RULES + i;
		while (qp->last_id < 50 || qp->copies || qp->queued[TX]) {
			const char *chain = chains[rf_test_below(&random, ARRAY_SIZE(chains))];

			first = qp->last_id + 1;
			if (first <= 50 && !fake_post(qp, chain, &bad))
				bad = qp->last_id + 1;
			accepted |= first <= 50 ? (1ULL << bad) - (1ULL << first) : 0;
			if (round % 5 == 0 && first > 40)
				qp->post_error = -EIO;
			fake_wait(qp, rf_test_below(&random, 40) * MS);
			if (rf_test_below(&random, 2))
				continue;
			completed |= ids_in_order(test, fake_poll(qp, TX), &last);
			if (qp->info.state == RDMAFAULT_STATE_SQE)
				move_to(qp, RDMAFAULT_STATE_RTS);
		}
		KUNIT_ASSERT_EQ(test, completed, accepted);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(failed_request_comes_before_the_flushes_of_receives),
	KUNIT_CASE(receive_with_the_same_id_is_flushed_in_its_place),
	KUNIT_CASE(failed_request_follows_successes_that_were_not_polled),
	KUNIT_CASE(error_of_the_device_wins),
	KUNIT_CASE(vendor_err_is_the_rules_or_the_drivers),
	KUNIT_CASE(finished_unsignalled_sends_are_not_flushed),
	KUNIT_CASE(only_some_drivers_show_which_queue_a_flush_is_from),
	KUNIT_CASE(receives_that_were_never_counted_are_flushed),
	KUNIT_CASE(later_send_with_the_id_of_a_finished_one_is_flushed),
	KUNIT_CASE(send_error_leaves_a_ud_qp_in_sqe),
	KUNIT_CASE(qp1_always_recovers_and_keeps_its_order),
	KUNIT_CASE(unpolled_flushes_fill_the_send_queue),
	KUNIT_CASE(requests_that_a_fatal_device_refuses_are_flushed_in_order),
	KUNIT_CASE(drain_marker_comes_after_refused_requests),
	KUNIT_CASE(made_up_flush_follows_sends_from_before_the_rule),
	KUNIT_CASE(made_up_flush_outlasts_a_device_that_loses_requests),
	KUNIT_CASE(busy_cq_does_not_starve_the_failed_request),
	KUNIT_CASE(retries_longer_than_a_hold_take_their_whole_time),
	KUNIT_CASE(failure_waits_while_earlier_sends_go_on_completing),
	KUNIT_CASE(failure_waits_for_a_send_that_was_itself_held),
	KUNIT_CASE(qp_with_no_timeout_never_runs_out_of_retries),
	KUNIT_CASE(rc_qp_outlives_only_a_short_down),
	KUNIT_CASE(unreliable_sends_vanish_and_complete_in_order),
	KUNIT_CASE(fatal_device_refuses_posts_until_the_owner_drains),
	KUNIT_CASE(fatal_device_leaves_qp1_able_to_recover),
	KUNIT_CASE(random_faults_lose_and_reorder_nothing),
	{}
};

static struct kunit_suite suite = {
	.name = "rdmafault_complete", .init = fake_init, .exit = fake_exit, .test_cases = cases,
};

kunit_test_suite(suite);
