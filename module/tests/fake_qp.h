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
	u64 link_window;

	struct fake_wr queue[RF_DIRS][FAKE_DEPTH];
	u32 queued[RF_DIRS];
	int modify_error;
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
 * M such a request that is inline, and x one that only the device refuses.
 * @bad is set to the number of a refused request.
 */
int fake_post(struct fake_qp *qp, const char *chain, u64 *bad);

/* Moves the clock on, and runs the timers and steps that come due on the way. */
void fake_wait(struct fake_qp *qp, u64 ns);

/* Return: what the device has been asked since the last call, such as "1 err 2 event1". */
const char *fake_calls(struct fake_qp *qp);

/* Completes all that a queue holds. Return: the polled completions, such as "1:0 2:12". */
const char *fake_poll(struct fake_qp *qp, enum rdmafault_dir dir);

#endif
