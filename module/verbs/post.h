/* SPDX-License-Identifier: GPL-2.0 */
/* A QP as the verbs plane knows it. */
#ifndef RF_VERBS_POST_H
#define RF_VERBS_POST_H

#include <linux/hrtimer.h>
#include <rdma/ib_verbs.h>

#include "common/qp_state.h"
#include "core/verbs/request.h"

union rf_request {
	struct ib_recv_wr recv;
	struct ib_send_wr send;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_ud_wr ud;
	struct ib_reg_wr reg;
};

/* A work request and all that it points to: the caller's own is often on a stack. */
struct rf_wr {
	struct rf_fate fate;
	const struct ib_mr *mr;		/* that it registers */
	union rf_request request;
	struct ib_sge sges[];		/* then any inline data */
};

/* Made when a rule is first bound, and freed with the QP. */
struct rf_wr_queues {
	struct rf_qp *qp;
	struct mutex mutex;		/* held while releasing */
	struct hrtimer timer;		/* queues @work */
	struct work_struct work;

	/* Under the site's lock. */
	struct rf_hold hold[RF_DIRS];	/* sends, receives */
	u64 tick_due;
	bool has_moments;		/* a rule with one is bound, or was */
	bool paused;			/* for a move to RESET */
	bool stopped;
	bool watched;			/* it counts in rf_watched_qps */
};

/* The status that one request's flush completion is to carry instead. */
struct rf_rewrite {
	u64 wr_id;
	const struct ib_cq *cq;		/* NULL if there is none */
	enum ib_wc_status status;
};

struct rf_verbs {
	/* It must be first: see common/plane.h. The lock of its verbs_rules guards the rest. */
	struct rf_qp qp;
	struct rf_wr_queues *queues;
	struct rf_account *account;	/* a kernel QP's, with count_verbs */
	struct rf_rewrite rewrite;
	u32 signalled;			/* sends accepted that will have a completion */
	u32 completed;			/* of those, with success */
	u32 waiting_since;		/* in jiffies, while those two differ */
	bool polled_on_demand;		/* its consumer may leave completed sends unpolled */
	bool doomed;			/* a receive was given an error: the QP must follow */
	struct ib_qp_cap cap;
	u8 timeout;
	u8 retry_cnt;
};

/* An in-line QP has no such data. */
static inline struct rf_verbs *to_verbs(const struct rf_qp *qp)
{
	return container_of(qp, struct rf_verbs, qp);
}

/* Under the site's lock. Return: the signalled sends for which the consumer waits. */
static inline u32 rf_verbs_outstanding(const struct rf_verbs *verbs)
{
	return verbs->polled_on_demand ? 0 : max_t(s32, verbs->signalled - verbs->completed, 0);
}

static inline struct rf_wr *rf_wr_take(struct rf_hold *hold, u64 now)
{
	struct rf_held *held = rf_hold_take(hold, now);

	return held ? container_of(held, struct rf_wr, fate.held) : NULL;
}

/* post.c */
bool rf_verbs_retry(struct rf_verbs *verbs, struct rf_wr *wr, u64 now);

/* release.c */
extern atomic_t rf_watched_qps;

void rf_verbs_rewatch(struct rf_wr_queues *queues);
int rf_verbs_prepare(struct rf_qp *qp, const struct rf_rule *rule);
void rf_verbs_arm(struct rf_wr_queues *queues);
void rf_verbs_kick(struct rf_qp *qp);
void rf_verbs_release_orphans(struct rf_verbs *verbs);
void rf_verbs_flush(struct rf_qp *qp);
void rf_verbs_flush_for_mr(struct rf_qp *qp, const struct ib_mr *mr);
void rf_verbs_pause(struct rf_qp *qp);
void rf_verbs_resume(struct rf_qp *qp, enum rf_held_policy fate);
void rf_verbs_stop(struct rf_qp *qp, enum rf_held_policy fate);

/* async.c. From the QP's work. */
bool rf_move_to_error(struct rf_qp *qp);
void rf_raise_event(struct rf_qp *qp, enum ib_event_type type);
u64 rf_verbs_tick(struct rf_qp *qp);

/* account.c */
extern bool rf_count_verbs;

#endif
