// SPDX-License-Identifier: GPL-2.0
#include "fake_qp.h"

static void delay_holds_a_request_and_all_behind_it(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	struct rf_rule_entry *rule = fake_arm(qp, "at verbs delay 5ms nth 2");

	POST("sws");
	POST("w");
	EXPECT_CALLS("1");
	KUNIT_EXPECT_EQ(test, rule->holds, 1);
	EXPECT_AFTER(5 * MS, "2 3 4");
	KUNIT_EXPECT_EQ(test, rule->holds, 0);
	KUNIT_EXPECT_EQ(test, rule->fired, 1);
}

static void site_is_counted_once_and_follows_a_lost_send(struct kunit *test)
{
	static const struct rf_site here = { "here", "ulp", 1 }, there = { "there", "ulp", 1 };
	struct fake_qp *qp = test->priv;
	struct rf_rule_entry *rule = fake_arm(qp, "caller here round 1-2 drop");

	qp->vqp.site = &here;
	POST("s");
	qp->vqp.site = &there;
	POST("ww");
	EXPECT_AFTER(2 * ACK_TIMEOUT_NS, "1 2 3");
	KUNIT_EXPECT_EQ(test, rule->fired, 2);
	qp->info.state = RDMAFAULT_STATE_ERR;
	POST("s");
	KUNIT_EXPECT_EQ(test, qp->site_calls, 3);
}

static void hold_ends_with_its_rule(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs opcode write delay 10s for 1s");
	fake_arm(qp, "at verbs opcode send drop");
	POST("w");
	EXPECT_AFTER(1000 * MS, "1");
	POST("s");
	fake_delete_rules(qp);
	EXPECT_CALLS("2");
	KUNIT_EXPECT_TRUE(test, rf_vqp_is_idle(&qp->vqp));
}

static void each_drop_costs_one_ack_timeout(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs drop times 2");
	POST("w");
	EXPECT_AFTER(2 * ACK_TIMEOUT_NS, "1");
	EXPECT_POLL(TX, "1:0");
}

static void drop_beyond_retry_cnt_gives_status_12(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	struct rf_rule_entry *rule = fake_arm(qp, "at verbs opcode write drop");

	POST("us");
	EXPECT_AFTER(3 * ACK_TIMEOUT_NS, "err 2");
	EXPECT_POLL(TX, "1:12 2:5");
	KUNIT_EXPECT_EQ(test, rule->fired, 3);
}

static void retransmission_is_too_late_to_fail(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs drop nth 1");
	fake_arm(qp, "fail post_send");
	POST("w");
	EXPECT_AFTER(ACK_TIMEOUT_NS, "1");
}

static void fail_posts_the_chain_up_to_the_match(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "fail post_send errno EAGAIN nth 3");
	EXPECT_REFUSED("wwww", -EAGAIN, 3);
	POST("w");
	EXPECT_CALLS("1 2 5");
}

static void batch_fails_whole(struct kunit *test)
{
	struct fake_wr second = { .id = 2, .kinds = RF_KIND(SEND) };
	struct fake_wr first = { &second, 1, RF_KIND(WRITE) };
	struct fake_qp *qp = test->priv;
	const void *wr = &first;

	fake_arm(qp, "opcode send fail post_send");
	KUNIT_EXPECT_EQ(test, rf_vqp_post(&qp->vqp, &wr, TX, 0, true, qp->now), -ENOMEM);
	KUNIT_EXPECT_PTR_EQ(test, wr, (const void *)&first);
	KUNIT_EXPECT_EQ(test, qp->copies, 0);
}

static void only_keys_that_are_checked_are_corrupted(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "corrupt lkey times 2");
	fake_arm(qp, "corrupt rkey");
	POST("iwss");
	EXPECT_CALLS("1-rkey 2-lkey 3-lkey 4");
}

static void every_status_goes_to_its_request(struct kunit *test)
{
	char rule[32], wanted[32];
	int status;

	for (status = 1; status < RDMAFAULT_WC_STATUSES; status++) {
		struct fake_qp *qp = fake_qp_new(test);

		snprintf(rule, sizeof(rule), "status %d nth 2", status);
		snprintf(wanted, sizeof(wanted), "2:%d 3:5", status);
		fake_arm(qp, rule);
		POST(status % 2 ? "wuw" : "www");
		EXPECT_CALLS("1");
		EXPECT_POLL(TX, "1:0");
		EXPECT_AFTER(MS, "err 3");
		EXPECT_POLL(TX, wanted);
	}
}

static void fault_waits_a_second_at_most_for_earlier_sends(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "opcode write qp_error");
	POST("sw");
	EXPECT_CALLS("1");
	EXPECT_AFTER(1000 * MS, "err 2");
}

static void unsignalled_send_is_awaited_only_if_all_are_signalled(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "opcode send qp_error");
	POST("us");
	EXPECT_CALLS("1 err 2");

	qp = fake_qp_new(test);
	qp->vqp.signals_all = true;
	fake_arm(qp, "opcode send qp_error");
	POST("us");
	EXPECT_CALLS("1");
	EXPECT_POLL(TX, "1:0");
	EXPECT_AFTER(MS, "err 2");
}

static void event_comes_after_the_error_and_before_the_request(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "opcode write event COMM_EST");
	fake_arm(qp, "opcode send event QP_FATAL");
	POST("us");
	EXPECT_CALLS("event4 1 err event1 2");
}

static void receive_error_flushes_later_receives_and_fails_the_qp(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "dir rx status 8 nth 2");
	POST("rrr");
	EXPECT_POLL(RX, "1:0 2:8 3:5");
	POST("w");
	EXPECT_CALLS("1 2 3 err 4");
}

static void poll_receives(struct fake_qp *qp)
{
	fake_poll(qp, RX);
}

static void receive_error_stops_a_release_that_is_running(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "dir rx status 8");
	fake_arm(qp, "at verbs delay 1ms nth 1");
	POST("r");
	POST("www");
	EXPECT_CALLS("1");
	qp->between_steps = poll_receives;
	EXPECT_AFTER(MS, "2 err 3 4");
}

static void qp_that_cannot_be_failed_is_not_stuck(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->modify_error = -EIO;
	fake_arm(qp, "dir rx status 8");
	POST("r");
	EXPECT_POLL(RX, "1:8");
	POST("w");
	EXPECT_CALLS("1 2");
}

static void qp_in_error_releases_all_and_gets_no_faults(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs delay 60s");
	fake_arm(qp, "at verbs rnr");
	POST("w");
	POST("r");
	qp->info.state = RDMAFAULT_STATE_ERR;
	POST("w");
	EXPECT_CALLS("1 3 2");
}

static void too_many_sges_are_refused_at_the_post(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs delay 1ms");
	EXPECT_REFUSED("m", -EINVAL, 1);
	EXPECT_REFUSED("wm", -EINVAL, 3);
	EXPECT_REFUSED("M", -EINVAL, 4);
	EXPECT_AFTER(MS, "2");
}

static void held_queue_is_as_deep_as_the_qp(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs delay 1ms");
	EXPECT_REFUSED("wwwww", -ENOMEM, FAKE_DEPTH + 1);
	EXPECT_AFTER(MS, "1 2 3 4");
}

static void refused_request_is_flushed(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs delay 1ms");
	POST("xw");
	EXPECT_AFTER(MS, "err 1 2");
	EXPECT_POLL(TX, "1:5 2:5");
}

static void refused_request_is_not_emptied_on_a_live_qp(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->modify_error = -EIO;
	fake_arm(qp, "at verbs delay 1ms");
	POST("xw");
	EXPECT_AFTER(MS, "2");
	EXPECT_POLL(TX, "1:5 2:0");
}

static void full_send_queue_is_waited_for(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	POST("wwww");
	fake_arm(qp, "at verbs delay 1ms");
	POST("w");
	fake_wait(qp, 100 * MS);
	EXPECT_CALLS("1 2 3 4");
	EXPECT_POLL(TX, "1:0 2:0 3:0 4:0");
	EXPECT_AFTER(MS, "5");
}

static void send_queue_that_stays_full_fails_the_qp(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	POST("uuuu");
	EXPECT_CALLS("1 2 3 4");
	fake_arm(qp, "at verbs delay 1ms");
	POST("w");
	EXPECT_AFTER(MS + RF_HOLD_MAX_NS, "err");
	EXPECT_POLL(TX, "1:5 2:5 3:5 4:5");
	EXPECT_AFTER(MS, "5");
}

static void send_for_a_failed_qp_can_do_nothing(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "status 12");
	POST("ws");
	EXPECT_CALLS("err 2");
	KUNIT_EXPECT_EQ(test, qp->queue[TX][0].kinds, RF_KIND(WRITE));
	KUNIT_EXPECT_EQ(test, qp->queue[TX][0].len, 0);
	EXPECT_POLL(TX, "1:12 2:5");
}

static void refusal_does_not_fail_qp1(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->info.type = RDMAFAULT_QPT_GSI;
	fake_arm(qp, "type gsi at verbs delay 1ms");
	POST("sxs");
	EXPECT_AFTER(MS, "1 sqe");
	EXPECT_POLL(TX, "1:0 2:2 3:5");
}

static void srq_at_the_limit_queues_no_more(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->vqp.is_srq = true;
	fake_arm(qp, "at verbs rnr hold 1ms");
	POST("r");
	fake_at_limit = true;
	POST("r");
	EXPECT_CALLS("2");
	EXPECT_AFTER(MS, "1");
}

static void post_can_overtake_a_pending_error(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	struct rf_step step;

	fake_arm(qp, "at verbs delay 60s");
	POST("s");
	rf_vqp_fail(&qp->vqp);
	KUNIT_EXPECT_EQ(test, rf_vqp_next_post(&qp->vqp, TX, qp->now).type, RF_STEP_WAIT);
	rf_vqp_expedite(&qp->vqp, NULL);
	step = rf_vqp_next_post(&qp->vqp, TX, qp->now);
	KUNIT_ASSERT_EQ(test, step.type, RF_STEP_POST);
	KUNIT_EXPECT_TRUE(test, rf_vqp_step_done(&qp->vqp, &step, 0, qp->now));
	fake_wait(qp, 0);
	EXPECT_CALLS("err");
}

static void full_srq_is_waited_for(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->vqp.is_srq = true;
	qp->info.state = RDMAFAULT_STATE_RESET;
	POST("rrrr");
	fake_arm(qp, "at verbs rnr");
	POST("r");
	fake_wait(qp, 2 * RF_HOLD_MAX_NS);
	EXPECT_CALLS("1 2 3 4");
	fake_poll(qp, RX);
	EXPECT_AFTER(MS, "5");
}

static void rnr_holds_for_its_time_or_its_window(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs rnr hold 3ms nth 1");
	fake_arm(qp, "at verbs rnr for 5s");
	POST("r");
	EXPECT_AFTER(3 * MS, "1");
	POST("r");
	EXPECT_AFTER(4997 * MS, "2");
}

static void abandoning_an_object_flushes_its_requests(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "at verbs delay 60s");
	POST("wssw");
	KUNIT_EXPECT_TRUE(test, rf_vqp_holds(&qp->vqp, qp));
	KUNIT_EXPECT_FALSE(test, rf_vqp_holds(&qp->vqp, test));
	KUNIT_EXPECT_EQ(test, rf_vqp_abandon(&qp->vqp, qp, qp->now), 0);
	KUNIT_EXPECT_FALSE(test, rf_vqp_holds(&qp->vqp, qp));
	fake_wait(qp, 0);
	EXPECT_CALLS("err 4");
	EXPECT_POLL(TX, "1:5 2:5 3:5 4:5");
}

static void timer_fires_once_in_each_window(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "event COMM_EST start 5ms period 10ms times 2");
	fake_arm(qp, "qp_error start 100ms");
	EXPECT_TICK(5 * MS, "event4");
	EXPECT_TICK(10 * MS, "event4");
	EXPECT_TICK(85 * MS, "err");
}

static void link_has_its_event_from_one_qp_only(struct kunit *test)
{
	struct fake_qp *qp = test->priv;

	qp->link_window = 1;
	fake_arm(qp, "type rc event PORT_ERR period 10ms");
	EXPECT_TICK(10 * MS, "event10");
}

static void connect_is_one_match_and_the_older_rule_wins(struct kunit *test)
{
	struct rf_qp_attr rtr = { RF_QP_STATE | RF_QP_MIN_RNR_TIMER, RDMAFAULT_STATE_RTR };
	struct rf_qp_attr rts = {
		RF_QP_STATE | RF_QP_TIMEOUT | RF_QP_RETRY_CNT | RF_QP_RNR_RETRY | RF_QP_SQ_PSN,
		RDMAFAULT_STATE_RTS, .sq_psn = 0xffffff, .rnr_retry = 7
	};
	struct fake_qp *qp = test->priv;
	struct rf_rule_entry *first = fake_arm(qp, "set min_rnr_timer 9 timeout 5 times 1");

	fake_arm(qp, "set timeout 6 retry_cnt 1");
	fake_arm(qp, "at verbs corrupt psn by 3");
	qp->info.state = RDMAFAULT_STATE_INIT;
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &rtr), 0);
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &rts), 0);
	KUNIT_EXPECT_EQ(test, first->fired, 1);
	KUNIT_EXPECT_EQ(test, rtr.min_rnr_timer, 9);
	KUNIT_EXPECT_EQ(test, rts.timeout, 5);
	KUNIT_EXPECT_EQ(test, rts.retry_cnt, 1);
	KUNIT_EXPECT_EQ(test, rts.rnr_retry, 7);
	KUNIT_EXPECT_EQ(test, rts.sq_psn, 2);
}

static void path_mtu_is_set_at_rtr(struct kunit *test)
{
	struct rf_qp_attr rtr = { RF_QP_STATE | RF_QP_PATH_MTU, RDMAFAULT_STATE_RTR };
	struct fake_qp *qp = test->priv;

	fake_arm(qp, "set path_mtu 512");
	qp->info.state = RDMAFAULT_STATE_INIT;
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &rtr), 0);
	KUNIT_EXPECT_EQ(test, rtr.path_mtu, 2);
}

static void modify_never_fails_on_the_way_out(struct kunit *test)
{
	struct fake_qp *qp = test->priv;
	struct rf_rule_entry *nth = fake_arm(qp, "fail modify_qp alloc 2 nth 1");
	struct rf_qp_attr attr = { RF_QP_STATE, RDMAFAULT_STATE_RTS };

	fake_arm(qp, "fail modify_qp errno EPERM");
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &attr), 1);
	KUNIT_EXPECT_EQ(test, nth->fired, 0);
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &attr), -EPERM);
	attr.qp_state = RDMAFAULT_STATE_ERR;
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &attr), 0);
	attr.qp_state = RDMAFAULT_STATE_RESET;
	KUNIT_EXPECT_EQ(test, fake_modify(qp, &attr), 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(delay_holds_a_request_and_all_behind_it),
	KUNIT_CASE(site_is_counted_once_and_follows_a_lost_send),
	KUNIT_CASE(hold_ends_with_its_rule),
	KUNIT_CASE(each_drop_costs_one_ack_timeout),
	KUNIT_CASE(drop_beyond_retry_cnt_gives_status_12),
	KUNIT_CASE(retransmission_is_too_late_to_fail),
	KUNIT_CASE(fail_posts_the_chain_up_to_the_match),
	KUNIT_CASE(batch_fails_whole),
	KUNIT_CASE(only_keys_that_are_checked_are_corrupted),
	KUNIT_CASE(every_status_goes_to_its_request),
	KUNIT_CASE(fault_waits_a_second_at_most_for_earlier_sends),
	KUNIT_CASE(unsignalled_send_is_awaited_only_if_all_are_signalled),
	KUNIT_CASE(event_comes_after_the_error_and_before_the_request),
	KUNIT_CASE(receive_error_flushes_later_receives_and_fails_the_qp),
	KUNIT_CASE(receive_error_stops_a_release_that_is_running),
	KUNIT_CASE(qp_that_cannot_be_failed_is_not_stuck),
	KUNIT_CASE(qp_in_error_releases_all_and_gets_no_faults),
	KUNIT_CASE(too_many_sges_are_refused_at_the_post),
	KUNIT_CASE(held_queue_is_as_deep_as_the_qp),
	KUNIT_CASE(refused_request_is_flushed),
	KUNIT_CASE(refused_request_is_not_emptied_on_a_live_qp),
	KUNIT_CASE(full_send_queue_is_waited_for),
	KUNIT_CASE(send_queue_that_stays_full_fails_the_qp),
	KUNIT_CASE(send_for_a_failed_qp_can_do_nothing),
	KUNIT_CASE(refusal_does_not_fail_qp1),
	KUNIT_CASE(srq_at_the_limit_queues_no_more),
	KUNIT_CASE(post_can_overtake_a_pending_error),
	KUNIT_CASE(full_srq_is_waited_for),
	KUNIT_CASE(rnr_holds_for_its_time_or_its_window),
	KUNIT_CASE(abandoning_an_object_flushes_its_requests),
	KUNIT_CASE(timer_fires_once_in_each_window),
	KUNIT_CASE(link_has_its_event_from_one_qp_only),
	KUNIT_CASE(connect_is_one_match_and_the_older_rule_wins),
	KUNIT_CASE(path_mtu_is_set_at_rtr),
	KUNIT_CASE(modify_never_fails_on_the_way_out),
	{}
};

static struct kunit_suite suite = {
	.name = "rdmafault_vqp", .init = fake_init, .exit = fake_exit, .test_cases = cases,
};

kunit_test_suite(suite);
