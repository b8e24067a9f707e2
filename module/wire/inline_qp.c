// SPDX-License-Identifier: GPL-2.0
/*
 * The table of in-line QPs. The hook creates a QP, binds its rules and pairs it, so that even its
 * first packet can get a fault. A work item then adds it to the QP table, and closes it there once
 * it has been retired.
 */
#include <linux/module.h>

#include "common/compat.h"
#include "common/limit.h"
#include "common/qp_life.h"
#include "common/stall_tracker.h"
#include "inline_qp.h"
#include "predict.h"

#define AGEING_INTERVAL HZ
#define DEFAULT_RNR_TIMER 12

static unsigned int connection_idle_s = 300;
module_param(connection_idle_s, uint, 0644);
MODULE_PARM_DESC(connection_idle_s, "Idle seconds after which a forwarded connection is closed");

struct table_key {
	const struct net *net;
	struct rf_end_key end;
};

static_assert(offsetof(struct rf_inline_qp, end.key) - offsetof(struct rf_inline_qp, net) ==
	      offsetof(struct table_key, end));

/* The keys come from the network, so this table uses the default jhash. */
static __always_inline int key_differs(struct rhashtable_compare_arg *arg, const void *object)
{
	const struct table_key *key = arg->key;
	const struct rf_inline_qp *iqp = object;
	const struct rf_end_key *own = &iqp->end.key;

	return own->qpn != key->end.qpn || !rf_addr_equal(&own->local, &key->end.local) ||
	       !rf_addr_equal(&own->peer, &key->end.peer) || own->type != key->end.type ||
	       own->own_qpn != key->end.own_qpn || iqp->net != key->net;
}

static const struct rhashtable_params by_key_params = {
	.head_offset = offsetof(struct rf_inline_qp, node),
	.key_offset = offsetof(struct rf_inline_qp, net),
	.key_len = sizeof(struct table_key),
	.obj_cmpfn = key_differs,
	.automatic_shrinking = true,
};

/* The lock guards changes to the table and the two lists below, and to pairing.c's table. */
DEFINE_SPINLOCK(rf_inline_lock);
static struct rhashtable by_key;
static LIST_HEAD(changes);
static LIST_HEAD(in_line_rules);		/* The oldest rule is first. */

static void sync_changes(struct work_struct *work);
static void retire_idle(struct work_struct *work);
static DECLARE_WORK(change_work, sync_changes);
static DECLARE_DELAYED_WORK(ageing_work, retire_idle);

static void queue_change(struct rf_inline_qp *iqp)
{
	if (list_empty(&iqp->change_node))
		list_add_tail(&iqp->change_node, &changes);
	queue_work(system_dfl_wq, &change_work);
}

/* Retires the QP and its peer. They count against the limit until they have been closed. */
void rf_inline_qp_retire(struct rf_inline_qp *iqp)
{
	lockdep_assert_held(&rf_inline_lock);
	for (; iqp && !iqp->retired; iqp = to_inline_qp(iqp->end.remote)) {
		WRITE_ONCE(iqp->retired, true);
		rf_flow_end_predictions(&iqp->flow);
		rhashtable_remove_fast(&by_key, &iqp->node, by_key_params);
		rf_inline_remove_unpaired(iqp);
		queue_change(iqp);
	}
}

/* Return: NULL at the limit. The packet then passes untouched. */
struct rf_inline_qp *rf_inline_qp_create(const struct rf_frame *frame, const struct rf_end_key *key)
{
	struct rf_inline_qp *iqp;
	struct rf_rule_entry *entry;

	lockdep_assert_held(&rf_inline_lock);
	if (!rf_limit_allows(RF_LIMIT_CONNECTION_ENDS, 1))
		return NULL;
	iqp = kzalloc(sizeof(*iqp), GFP_ATOMIC | __GFP_NOWARN);
	if (!iqp) {
		rf_limit_hit(RF_LIMIT_CONNECTION_ENDS);
		return NULL;
	}
	kref_get(&frame->tap->ref);
	rf_qp_init(&iqp->flow.qp);
	iqp->flow.tap = frame->tap;
	iqp->flow.qp.totals = &frame->tap->totals;
	iqp->flow.history = &iqp->history;
	rf_end_init(&iqp->end, key, &iqp->history.retx);
	strscpy(iqp->netdev, frame->skb->dev->name, IFNAMSIZ);
	iqp->flow.qp.info = (struct rf_qp_info){
		.id = rf_qp_new_id(),
		.link = iqp->netdev,
		.lqpn = key->own_qpn ? key->qpn : 0,
		.rqpn = key->own_qpn ? 0 : key->qpn,
		.transport = RDMAFAULT_TRANSPORT_ROCE,
		.type = key->type,
		.state = RDMAFAULT_STATE_RTS,
		.connected = !key->own_qpn,
		.in_line = true,
		.local = key->local,
		.peer = key->peer,
	};
	INIT_LIST_HEAD(&iqp->change_node);
	iqp->net = dev_net(frame->skb->dev);
	iqp->seen_at = jiffies;
	iqp->flow.min_rnr_timer = DEFAULT_RNR_TIMER;
	list_for_each_entry(entry, &in_line_rules, in_line_node)
		rf_rule_list_bind_atomic(&iqp->flow.qp.wire_rules, entry);
	rf_tracker_start_atomic(&iqp->flow.qp);

	rf_limit_charge(RF_LIMIT_CONNECTION_ENDS, 1);
	queue_change(iqp);
	/* It must be a candidate before another CPU can find it and count its first request. */
	if (key->type == RDMAFAULT_QPT_RC)
		rf_inline_add_unpaired(iqp);
	if (rhashtable_insert_fast(&by_key, &iqp->node, by_key_params)) {
		rf_limit_hit(RF_LIMIT_CONNECTION_ENDS);
		rf_inline_qp_retire(iqp);
		return NULL;
	}
	return iqp;
}

struct rf_inline_qp *rf_inline_qp_find(const struct rf_frame *frame, const struct rf_end_key *key)
{
	return rhashtable_lookup(&by_key, &(struct table_key){ dev_net(frame->skb->dev), *key },
				 by_key_params);
}

struct rf_inline_qp *rf_inline_qp_get(const struct rf_frame *frame, const struct rf_end_key *key)
{
	struct rf_inline_qp *iqp = rf_inline_qp_find(frame, key);

	if (iqp || !rf_limit_allows(RF_LIMIT_CONNECTION_ENDS, 1))
		return iqp;
	spin_lock(&rf_inline_lock);
	iqp = rf_inline_qp_find(frame, key) ?: rf_inline_qp_create(frame, key);
	spin_unlock(&rf_inline_lock);
	return iqp;
}

/* Replaces @old, because a new connection has reused its addresses and QP number. */
struct rf_inline_qp *rf_inline_qp_renew(const struct rf_frame *frame, struct rf_inline_qp *old)
{
	spin_lock(&rf_inline_lock);
	rf_inline_qp_retire(old);
	spin_unlock(&rf_inline_lock);
	return rf_inline_qp_get(frame, &old->end.key);
}

/* Adds the new in-line QPs to the QP table, and closes the retired ones. */
void rf_inline_sync_locked(void)
{
	LIST_HEAD(batch);

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&rf_inline_lock);
	list_splice_init(&changes, &batch);
	spin_unlock_bh(&rf_inline_lock);
	while (!list_empty(&batch)) {
		struct rf_inline_qp *iqp;
		bool retired;

		spin_lock_bh(&rf_inline_lock);
		iqp = list_first_entry(&batch, struct rf_inline_qp, change_node);
		list_del_init(&iqp->change_node);
		retired = iqp->retired;
		spin_unlock_bh(&rf_inline_lock);

		if (!iqp->listed)
			rf_qp_add_inline(&iqp->flow.qp);
		iqp->listed = true;
		if (retired) {
			rf_qp_close_inline(&iqp->flow.qp);
			rf_limit_charge(RF_LIMIT_CONNECTION_ENDS, -1);
		} else {
			queue_delayed_work(system_dfl_wq, &ageing_work, AGEING_INTERVAL);
		}
		cond_resched();
	}
}

/* Afterwards, each in-line QP either is in the QP table or was created with the new rules. */
void rf_inline_update_rules(struct list_head *added)
{
	struct rf_rule_entry *entry, *next;

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&rf_inline_lock);
	list_for_each_entry(entry, added, node)
		if (entry->rule.in_line)
			list_add_tail(&entry->in_line_node, &in_line_rules);
	list_for_each_entry_safe(entry, next, &in_line_rules, in_line_node)
		if (entry->dead)
			list_del(&entry->in_line_node);
	spin_unlock_bh(&rf_inline_lock);
	rf_inline_sync_locked();
}

void rf_inline_sync(void)
{
	mutex_lock(&rf_control_lock);
	rf_inline_sync_locked();
	mutex_unlock(&rf_control_lock);
}

static void sync_changes(struct work_struct *work)
{
	rf_inline_sync();
}

/*
 * Return: the first in-line QP whose ID is above *@id and that has not been retired. *@id is set to
 * its ID. The caller holds rf_control_lock or uses RCU, either of which also keeps the QP's peer.
 */
static struct rf_inline_qp *next_live(unsigned long *id)
{
	struct rf_inline_qp *iqp;
	struct rf_qp *qp;

	while ((qp = xa_find_after(&rf_qps, id, ULONG_MAX, XA_PRESENT))) {
		iqp = container_of(qp, struct rf_inline_qp, flow.qp);
		if (qp->info.in_line && !READ_ONCE(iqp->retired))
			return iqp;
	}
	return NULL;
}

/* The difference is signed, because a packet may bring a later time than the one read here. */
static s64 idle_jiffies(const struct rf_inline_qp *iqp)
{
	return (long)(jiffies - READ_ONCE(iqp->seen_at));
}

static bool is_idle(struct rf_inline_qp *iqp)
{
	const struct rf_inline_qp *peer = to_inline_qp(READ_ONCE(iqp->end.remote)) ?: iqp;
	s64 limit = READ_ONCE(iqp->disconnected) ? HZ : (s64)READ_ONCE(connection_idle_s) * HZ;

	return idle_jiffies(iqp) > limit && idle_jiffies(peer) > limit;
}

/* This takes no lock unless it finds an idle QP. */
static void retire_idle(struct work_struct *work)
{
	struct rf_inline_qp *iqp;
	unsigned long id = 0;

	do {
		rcu_read_lock();
		iqp = next_live(&id);
		if (iqp && is_idle(iqp)) {
			spin_lock_bh(&rf_inline_lock);
			rf_inline_qp_retire(iqp);
			spin_unlock_bh(&rf_inline_lock);
		}
		rcu_read_unlock();
		cond_resched();
	} while (iqp);
	if (rf_limit_used(RF_LIMIT_CONNECTION_ENDS))
		queue_delayed_work(system_dfl_wq, &ageing_work, AGEING_INTERVAL);
}

/*
 * Call this once the tap's hooks are gone. The QPs that count in its totals are retired. Their next
 * packet at another tap creates them again.
 */
void rf_inline_remove_tap(const struct rf_tap *tap)
{
	struct rf_inline_qp *iqp;
	unsigned long id = 0;
	int dir;

	rf_inline_sync_locked();
	while ((iqp = next_live(&id))) {
		spin_lock_bh(&rf_inline_lock);
		if (iqp->flow.tap == tap)
			rf_inline_qp_retire(iqp);
		spin_lock(&iqp->flow.qp.wire_rules.lock);
		for (dir = 0; dir < RF_DIRS; dir++)
			if (iqp->taps[dir] == tap->id)
				iqp->taps[dir] = 0;
		spin_unlock(&iqp->flow.qp.wire_rules.lock);
		spin_unlock_bh(&rf_inline_lock);
		cond_resched();
	}
	rf_inline_sync_locked();
}

int rf_inline_init(void)
{
	return rhashtable_init(&by_key, &by_key_params);
}

/* Call this after the last tap has been closed. */
void rf_inline_exit(void)
{
	cancel_work_sync(&change_work);
	cancel_delayed_work_sync(&ageing_work);
	rhashtable_destroy(&by_key);
}
