/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A fake device with one QP, and the side that joins it to the verbs engine. The device
 * refuses what rxe refuses, and writes down all that it is asked to do.
 */
#ifndef RF_TESTS_FAKE_QP_H
#define RF_TESTS_FAKE_QP_H

#include "core/verbs/vqp.h"
#include "test.h"

#define FAKE_DEPTH 4
#define FAKE_SGES 2
#define FAKE_RULES 3

struct fake_wr {
	const struct fake_wr *next;
	u64 id;
	u32 kinds;
	u32 len;
	int sges;
	u32 lkey;
	u32 rkey;
	const void *ah;
	bool signalled;
	bool is_inline;
	bool invalid;			/* It has a flaw that only the device can see. */
};

struct rf_rule_entry {
	struct rf_binding binding;
	struct rf_trigger_shared shared;
	u32 id;
	u32 fired;
	u32 holds;
};

struct fake_qp {
	struct kunit *test;
	struct rf_vqp vqp;
	struct rf_qp_info info;
	struct rf_binding *bindings;
	struct rf_rule_entry rules[FAKE_RULES];
	u32 rule_count;
	u64 now;
	u64 last_id;
	int copies;			/* The engine has this many requests. */
	u32 site_calls;
	u64 link_window;
	bool no_short_cut;		/* Every post goes to rf_vqp_post(). */
	u32 short_cuts;			/* rf_vqp_pass_post() has passed this many. */

	struct fake_wr queue[RF_DIRS][FAKE_DEPTH];
	u32 queued[RF_DIRS];
	int modify_error;
	int post_error;			/* The device refuses every post with this. */
	u64 failing_id;			/* The device fails this request with status 10. */
	bool slow;			/* The device has not written its completions yet. */
	u32 notifications;
	/* This runs after each step, as another thread could while the lock is dropped. */
	void (*between_steps)(struct fake_qp *qp);

	char log_bytes[256];
	struct rf_text log;
	char report[256];
};

extern bool fake_at_limit;		/* No rule may hold another request. */

/* Return: an RC QP in RTS, with timeout 14 and retry_cnt 2. It is freed with the test. */
struct fake_qp *fake_qp_new(struct kunit *test);
struct rf_rule_entry *fake_arm(struct fake_qp *qp, const char *rule);
void fake_delete_rules(struct fake_qp *qp);

/*
 * Posts a chain with a letter for each request, numbered from 1: s is a SEND, w a WRITE,
 * u an unsignalled WRITE, i an inline WRITE, r a receive, m a request with too many SGEs,
 * M such a request that is inline, e a WRITE of no bytes, and x one that only the device refuses.
 * @bad is set to the number of a refused request.
 */
int fake_post(struct fake_qp *qp, const char *chain, u64 *bad);

/* Moves the clock on, and runs the timers and steps that come due on the way. */
void fake_wait(struct fake_qp *qp, u64 ns);

/* Return: what the device has been asked since the last call, such as "1 err 2 event1". */
const char *fake_calls(struct fake_qp *qp);

/*
 * Completes all that a queue holds. In ERR, a shared CQ gets the flushes of the receives first.
 * Return: the polled completions as ID:STATUS/VENDOR_ERR, such as "1:0 2:12/81".
 */
const char *fake_poll(struct fake_qp *qp, enum rdmafault_dir dir);

/* Return: the verb's result, or 1 if an allocation is to fail. */
int fake_modify(struct fake_qp *qp, struct rf_qp_attr *attr);

/* A suite with these two finds a new QP in test->priv, and is checked for leaks. */
int fake_init(struct kunit *test);
void fake_exit(struct kunit *test);

#define TX RDMAFAULT_DIR_TX
#define RX RDMAFAULT_DIR_RX
#define MS NSEC_PER_MSEC
#define ACK_TIMEOUT_NS (4096ULL << 14)

#define POST(chain) KUNIT_ASSERT_EQ(test, fake_post(qp, chain, NULL), 0)
#define EXPECT_CALLS(calls) KUNIT_EXPECT_STREQ(test, fake_calls(qp), calls)
#define EXPECT_POLL(dir, completions) KUNIT_EXPECT_STREQ(test, fake_poll(qp, dir), completions)
#define EXPECT_REFUSED(chain, err, number) do { \
	u64 bad = 0; \
	KUNIT_EXPECT_EQ(test, fake_post(qp, chain, &bad), err); \
	KUNIT_EXPECT_EQ(test, bad, number); \
} while (0)
/* The device is asked nothing until @early before @ns have passed, and then exactly @calls. */
#define EXPECT_WITHIN(ns, early, calls) do { \
	fake_wait(qp, (ns) - (early)); \
	EXPECT_CALLS(""); \
	fake_wait(qp, early); \
	EXPECT_CALLS(calls); \
} while (0)
#define EXPECT_AFTER(ns, calls) EXPECT_WITHIN(ns, 1, calls)
#define EXPECT_TICK(ns, calls) EXPECT_WITHIN(ns, RF_TICK_MIN_NS, calls)

#endif
