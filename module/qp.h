/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_QP_H
#define RF_QP_H

#include <linux/kref.h>
#include <linux/rhashtable-types.h>

#include "totals.h"
#include "tracker.h"
#include "verbs/post.h"
#include "wire/flow.h"

/* As last set, or as found when it was adopted. */
struct rf_qp_attrs {
	u32 known;			/* of enum ib_qp_attr_mask */
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 min_rnr_timer;
	u16 path_mtu;
	u32 first_psns[RF_DIRS];	/* each plus one, or 0; read with no lock */
};

/*
 * A QP, live or recently closed. The table holds one reference, and the fast
 * paths use it under RCU. The subject is written under rf_control_lock, except
 * for its state.
 */
struct rf_qp {
	struct rhash_head node;
	/* A key. Follow it only in a wrapper called with it, in held work, or pinned. */
	struct ib_qp *ibqp;
	struct rf_device *dev;		/* these two are NULL in line */
	struct rf_verbs verbs;
	struct rf_flow flow;
	struct rf_qp_info info;
	struct rf_qp_attrs attrs;	/* under rf_control_lock, as is the next */
	struct rf_totals *totals;
	struct rf_counters *zeroed;	/* what resets took away; under rf_control_lock */
	struct rf_tracker *tracker;	/* set once: see rf_qp_tracker() */
	struct rf_lifetime lifetime;	/* under the lock of the verbs site */
	struct kref ref;
	atomic_t pins;
	u32 restrack_id;
	bool restracked;
	bool adopted;			/* we did not see it made */
	bool closing;			/* no more bindings or pins */
	bool closed;			/* the ib_qp may be gone */
	bool hidden;			/* closed, and then a reset came */
	bool counts_lost;		/* there was no memory for @zeroed */
	bool used;			/* rxe's PSNs have moved, or may have */
	struct list_head closed_node;
	struct rcu_head rcu;
};

/* By ID, which is also by age. Changed under rf_control_lock. */
extern struct xarray rf_qps;
extern u32 rf_qp_resets;
extern u64 rf_qps_discarded;

static inline struct rf_qp *rf_flow_qp(struct rf_flow *flow)
{
	return container_of(flow, struct rf_qp, flow);
}

/* Return: the tracker if it ever ran, or NULL. It needs no lock. */
static inline struct rf_tracker *rf_qp_tracker(const struct rf_qp *qp)
{
	/* Pairs with make_tracker(), so that the tracker's lock is seen initialised. */
	return smp_load_acquire(&qp->tracker);
}

/* qp.c: the table */
int rf_qp_table_init(void);
void rf_qp_table_exit(void);
u64 rf_qp_new_id(void);
void rf_qp_init(struct rf_qp *qp, struct rf_tap *tap, const struct ib_qp_cap *cap);
void rf_qp_list_learned(struct rf_qp *qp);
void rf_qp_close_learned(struct rf_qp *qp);
void rf_qp_track(struct ib_qp *ibqp, const struct ib_qp_cap *cap);
bool rf_qp_adopt(struct ib_qp *ibqp);
void rf_qp_close(struct rf_qp *qp, enum rf_held_fate fate);
struct rf_qp *rf_qp_get(const struct ib_qp *ibqp);
struct rf_qp *rf_qp_get_from(u64 id);
void rf_qp_put(struct rf_qp *qp);
struct ib_qp *rf_qp_pin(struct rf_qp *qp);
void rf_qp_unpin(struct rf_qp *qp);
void rf_qp_rebind(struct rf_qp *qp);
void rf_qps_update_rules(bool any_removed, u32 first_new_id);
void rf_qps_reset(void);
void rf_qp_read_counters(struct rf_qp *qp, struct rf_counters *counters,
			 struct rf_first_error *error);
bool rf_qp_measures(const struct rf_qp *qp, enum rdmafault_counter counter);

/* qp_attr.c: what a QP is, and is connected to */
enum rdmafault_qp_type rf_qp_type(enum ib_qp_type type);
int rf_qp_describe(struct rf_qp *qp, struct ib_qp *ibqp);
void rf_qp_learn(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool in_flight);
void rf_qp_forget_peer(struct rf_qp *qp);
int rf_qp_query(struct ib_qp *ibqp, struct ib_qp_attr *attr);

/* qp_state.c */
void rf_qp_set_state(struct rf_qp *qp, enum rdmafault_state state);
void rf_qp_seen_working(struct rf_qp *qp);
void rf_qp_query_state(struct rf_qp *qp, struct ib_qp *ibqp);
void rf_qp_refresh_state(struct rf_qp *qp);
void rf_qp_begin_connection(struct rf_qp *qp);
void rf_qp_begin_teardown(struct rf_qp *qp, struct ib_qp *ibqp);
void rf_qp_end(struct rf_qp *qp, bool failed);
void rf_qp_found_in_error(struct rf_qp *qp, bool certainly_failed);
bool rf_qp_stalled_for(struct rf_qp *qp, u64 *ns);
void rf_qp_suspect(struct rf_site *site);
void rf_qp_stop_watching(void);

/* origin.c */
int rf_origin_init(struct rf_origin *origin, const char *owner, struct task_struct *task);
void rf_origin_free(struct rf_origin *origin);

#endif
