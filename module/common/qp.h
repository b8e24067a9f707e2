/* SPDX-License-Identifier: GPL-2.0 */
/* A QP as both planes know it, and the table of QPs. */
#ifndef RF_COMMON_QP_H
#define RF_COMMON_QP_H

#include <linux/hash.h>
#include <linux/kref.h>
#include <linux/llist.h>
#include <linux/rhashtable.h>

#include "core/rule/binding.h"
#include "core/rule/progress.h"
#include "compat.h"
#include "device.h"
#include "plane.h"

/*
 * A rule list holds the rules that are bound to one QP on one plane. Rules are bound on the control
 * path, so that the fast path never walks the rule set.
 */
struct rf_rule_list {
	/*
	 * The lock guards the list, its bindings and the plane's own data for the QP. The wire
	 * plane takes it with bottom halves off, and the verbs plane with interrupts off.
	 */
	spinlock_t lock;
	u8 plane;				/* See enum rdmafault_plane. */
	/* For each direction, the wire plane's prediction of packets fits these rules. */
	u8 predicted;
	/* These three summarise the bound rules, so that the fast path does only what they need. */
	u8 dirs;
	bool timed:1;
	bool has_needs:1;
	/* The oldest rule is first. A change needs both @lock and rf_control_lock. */
	struct rf_binding *bindings;
	struct rf_binding **tail;
	const struct rf_qp_info *info;
	u64 injected;
	struct rf_stall_tracker *tracker;	/* It is NULL unless the QP's tracker runs. */
};

/* These are the attributes as they were last set, or as they were found on adoption. */
struct rf_qp_attrs {
	u32 known;			/* This is a mask of enum ib_qp_attr_mask. */
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 min_rnr_timer;
	u16 path_mtu;			/* The unit is bytes. */
	u8 gid_index;			/* It is valid if the local address is known. */
	u32 first_psns[RF_DIRS];	/* Each is the PSN plus one, or 0. Readers take no lock. */
};

/* This is a QP that is live or was closed recently. */
struct rf_qp {
	/* This comes first, to share cache lines with the wire plane's data. */
	struct rf_rule_list wire_rules;
	/* Selectors match this. Writers hold rf_control_lock, except to change the state. */
	struct rf_qp_info info;
	struct kref ref;		/* The table holds one. The fast paths use RCU instead. */
	struct rf_qp_attrs attrs;	/* rf_control_lock guards this and the next three. */
	const struct rf_nic_profile *nic;	/* Its link had this when the QP connected. */
	struct rf_totals *totals;	/* These are the sums of the QP's link. */
	struct rf_counters *zeroed;	/* This keeps the counts that resets have taken away. */
	struct rf_stall_tracker *tracker;	/* It is set once. Use rf_qp_tracker(). */
	struct rf_lifetime lifetime;	/* The lock of @verbs_rules guards it. */
	/* These monotonic times tell a listing whether to query the state. No lock guards them. */
	u64 queried;			/* The state was known to be right then. */
	u64 may_fail_until;
	struct llist_node query_node;	/* If @query_pending, the QP waits here, referenced. */
	atomic_t query_pending;
	atomic_t pins;			/* This many callers of rf_qp_pin() still use the ib_qp. */
	u32 restrack_id;
	bool restracked:1;		/* Restrack has the QP, under @restrack_id. */
	bool adopted:1;			/* The module did not see the QP being created. */
	bool counts_verbs:1;		/* The verbs plane counts its posts and completions. */
	/* The driver's destroy_qp, which may fail, is running, so the QP takes no pins. */
	bool destroying;
	bool closing;			/* The QP takes no more bindings or pins. */
	bool closed;			/* The ib_qp may have been freed. */
	bool hidden;			/* It was closed before a reset, so listings omit it. */
	bool counts_lost;		/* There was no memory for @zeroed. */
	bool timers_taken;		/* The device lacks the timers in @attrs: see takeover.c. */
	bool used;			/* The QP has carried traffic, or may have. */
	union {
		/* While the QP is in rf_qps, it is in a list of live QPs or of closed ones. */
		struct list_head list_node;
		struct rcu_head rcu;
	};
	struct rhash_head node;		/* This links the QP into rf_qps_by_ibqp. */
	/*
	 * This may dangle. Dereference it only in a wrapper that was called with it, in work that
	 * rf_plane_ops.qp_stop waits for, or while the QP is pinned. It is NULL for an in-line QP.
	 */
	struct ib_qp *ibqp;
	/* The QP holds a reference. It is NULL for an in-line QP. */
	struct rf_device *dev;
	/* This comes last, to share cache lines with the verbs plane's data. */
	struct rf_rule_list verbs_rules;
};

/* rf_control_lock guards changes to both. IDs grow with time. Closed QPs are only in the first. */
extern struct xarray rf_qps;
extern struct rhashtable rf_qps_by_ibqp;
/* These are the QPs that are not closed, in the order of their IDs. They need rf_control_lock. */
extern struct list_head rf_device_qps, rf_inline_qps;

int rf_qp_table_init(void);
void rf_qp_table_exit(void);
u64 rf_qp_new_id(void);
void rf_qp_init(struct rf_qp *qp);
struct rf_qp *rf_qp_alloc(struct rf_device *dev);
struct rf_qp *rf_qp_get(const struct ib_qp *ibqp);
struct rf_qp *rf_qp_get_from(u64 id);
struct rf_qp *rf_qp_get_next(struct rf_qp *qp);
void rf_qp_put(struct rf_qp *qp);
struct ib_qp *rf_qp_pin(struct rf_qp *qp);
void rf_qp_unpin(struct rf_qp *qp);
void rf_qp_wait_for_pins(struct rf_qp *qp);

/* rule_list.c binds rules to QPs. */
void rf_rule_list_bind_atomic(struct rf_rule_list *rules, struct rf_rule_entry *entry);
int rf_rule_reserve_bindings(struct rf_rule_entry *entry, unsigned long freed);
void rf_rule_cancel_bindings(struct rf_rule_entry *entry);
void rf_rule_link_bindings(struct rf_rule_entry *entry);
void rf_rule_notify_planes(struct rf_rule_entry *entry);
void rf_rule_unbind(struct rf_rule_entry *entry);
void rf_rule_list_bind(struct rf_rule_list *rules, u32 first_rule_id);
void rf_rule_list_prune(struct rf_rule_list *rules, bool info_changed);
void rf_rule_list_rebind(struct rf_rule_list *rules);

/* The body runs with a reference to @qp and without locks. It must not leave the loop early. */
#define rf_for_each_qp_unlocked(qp) for (qp = rf_qp_get_from(0); qp; qp = rf_qp_get_next(qp))

static inline struct rf_qp *rf_rule_list_qp(const struct rf_rule_list *rules)
{
	return container_of(rules->info, struct rf_qp, info);
}

/* Return: the tracker if it has ever run, or NULL. The caller needs no lock. */
static inline struct rf_stall_tracker *rf_qp_tracker(const struct rf_qp *qp)
{
	/* This pairs with alloc_tracker(), so that the tracker's lock is seen initialised. */
	return smp_load_acquire(&qp->tracker);
}

/*
 * This hash is for the tables of the fast paths, where jhash would cost more than the lookup.
 * A table uses the low bits of the result. They come from the product's middle, which mixes best.
 */
static __always_inline u32 rf_hash_words(const void *key, u32 len, u32 seed)
{
	const u32 *words = key;
	u64 hash = seed;
	u32 i;

#pragma GCC unroll 8
	for (i = 0; i < len / sizeof(*words); i++)
		hash = (hash ^ words[i]) * GOLDEN_RATIO_64;
	return hash >> 32;
}

static __always_inline int rf_ibqp_differs(struct rhashtable_compare_arg *arg, const void *qp)
{
	return ((const struct rf_qp *)qp)->ibqp != *(struct ib_qp *const *)arg->key;
}

static const struct rhashtable_params rf_by_ibqp_params = {
	.head_offset = offsetof(struct rf_qp, node),
	.key_offset = offsetof(struct rf_qp, ibqp),
	.key_len = sizeof(struct ib_qp *),
	.hashfn = rf_hash_words,
	.obj_cmpfn = rf_ibqp_differs,
	.automatic_shrinking = true,
};

/* @ibqp is only compared, so it may dangle. */
static __always_inline __flatten struct rf_qp *rf_qp_find_rcu(const struct ib_qp *ibqp)
{
	return rhashtable_lookup(&rf_qps_by_ibqp, &ibqp, rf_by_ibqp_params);
}

#endif
