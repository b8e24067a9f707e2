/* SPDX-License-Identifier: GPL-2.0 */
/* In-line mode, for traffic that this machine forwards and knows only from its packets. */
#ifndef RF_WIRE_INLINE_QP_H
#define RF_WIRE_INLINE_QP_H

#include "core/packet/pair.h"
#include "tap.h"

/* This is one end of a forwarded connection. It is listed and has rules bound, like any QP. */
struct rf_inline_qp {
	struct rf_flow flow;
	struct rf_history history;
	char netdev[IFNAMSIZ];		/* Its packets enter by this netdev, or else leave by it. */

	/* The flow's lock guards these. */
	unsigned long seen_at;		/* The unit is jiffies. */
	u32 taps[RF_DIRS];		/* Its packets pass these tap IDs. 0 means none. */
	bool disconnected;
	struct rf_pair_miss miss;	/* Its last response could not be paired. */

	/* rf_inline_lock guards these. Pairing also takes the locks of both flows. */
	struct rhash_head node;
	struct hlist_node unpaired_node;	/* Readers may use RCU. */
	struct list_head change_node;	/* The QP is waiting to be listed or closed. */
	bool listed;
	bool retired;
	const struct net *net;		/* This part of the key is never dereferenced. */
	struct rf_end end;
};

static inline struct rf_inline_qp *to_inline_qp(struct rf_end *end)
{
	return end ? container_of(end, struct rf_inline_qp, end) : NULL;
}

/* @b may be NULL. sparse cannot follow that, so it is told that no lock is held. */
static inline void rf_inline_lock_pair(struct rf_inline_qp *a, struct rf_inline_qp *b)
{
	if (b && b < a)
		swap(a, b);
	spin_lock(&a->flow.qp.wire_rules.lock);
	__release(a);
	if (b) {
		spin_lock_nested(&b->flow.qp.wire_rules.lock, SINGLE_DEPTH_NESTING);
		__release(b);
	}
}

static inline void rf_inline_unlock_pair(struct rf_inline_qp *a, struct rf_inline_qp *b)
{
	if (b) {
		__acquire(b);
		spin_unlock(&b->flow.qp.wire_rules.lock);
	}
	__acquire(a);
	spin_unlock(&a->flow.qp.wire_rules.lock);
}

extern spinlock_t rf_inline_lock;

/* The hooks call these. */
struct rf_inline_qp *rf_inline_qp_find(const struct rf_frame *frame, const struct rf_end_key *key);
struct rf_inline_qp *rf_inline_qp_get(const struct rf_frame *frame, const struct rf_end_key *key);
struct rf_inline_qp *rf_inline_qp_renew(const struct rf_frame *frame, struct rf_inline_qp *old);
struct rf_inline_qp *rf_inline_qp_create(const struct rf_frame *frame,
					 const struct rf_end_key *key);
void rf_inline_qp_retire(struct rf_inline_qp *iqp);

/* These sleep. */
int rf_inline_init(void);
void rf_inline_exit(void);
void rf_inline_sync_locked(void);
void rf_inline_sync(void);
void rf_inline_update_rules(struct list_head *added);
void rf_inline_remove_tap(const struct rf_tap *tap);

/* pairing.c */
void rf_inline_add_unpaired(struct rf_inline_qp *iqp);
void rf_inline_remove_unpaired(struct rf_inline_qp *iqp);
void rf_inline_pair_by_response(const struct rf_frame *frame, struct rf_inline_qp *responder);
void rf_inline_pair_by_cm(const struct rf_frame *frame, struct rf_cm_message *cm);

/* forward.c */
bool rf_inline_process(struct rf_frame *frame);

#endif
