// SPDX-License-Identifier: GPL-2.0
/*
 * The table of the ends learned in line. An end is made, given its rules and
 * paired in the hook, so that its very first packet can be faulted. A work item
 * then lists it among the QPs, and closes it there once it has retired.
 */
#include <linux/module.h>
#include <linux/rhashtable.h>

#include "common/compat.h"
#include "common/limit.h"
#include "common/qp_life.h"
#include "common/stall_tracker.h"
#include "inline.h"

#define AGEING_INTERVAL HZ
#define DEFAULT_RNR_TIMER 12

static unsigned int connection_idle_s = 300;
module_param(connection_idle_s, uint, 0644);
MODULE_PARM_DESC(connection_idle_s, "Seconds of silence after which a connection in line is closed");

struct table_key {
	const struct net *net;
	struct rf_end_key end;
};

static_assert(offsetof(struct rf_learned, end.key) - offsetof(struct rf_learned, net) ==
	      offsetof(struct table_key, end));

/* The keys come from the network, so this table keeps jhash. */
static __always_inline int key_differs(struct rhashtable_compare_arg *arg, const void *object)
{
	const struct table_key *key = arg->key;
	const struct rf_learned *learned = object;
	const struct rf_end_key *own = &learned->end.key;

	return own->qpn != key->end.qpn || !rf_addr_equal(&own->local, &key->end.local) ||
	       !rf_addr_equal(&own->peer, &key->end.peer) || own->type != key->end.type ||
	       own->own_qpn != key->end.own_qpn || learned->net != key->net;
}

static const struct rhashtable_params by_key_params = {
	.head_offset = offsetof(struct rf_learned, node),
	.key_offset = offsetof(struct rf_learned, net),
	.key_len = sizeof(struct table_key),
	.obj_cmpfn = key_differs,
	.automatic_shrinking = true,
};

/* Guards changes to all of these, and to the ends that await a mate. */
DEFINE_SPINLOCK(rf_ends_lock);
static struct rhashtable by_key;
static LIST_HEAD(changes);
static LIST_HEAD(in_line_rules);		/* those in line, oldest first */

static void list_changes(struct work_struct *work);
static void age(struct work_struct *work);
static DECLARE_WORK(change_work, list_changes);
static DECLARE_DELAYED_WORK(ageing_work, age);

static void note_change(struct rf_learned *learned)
{
	if (list_empty(&learned->change_node))
		list_add_tail(&learned->change_node, &changes);
	queue_work(system_dfl_wq, &change_work);
}

/* It stays charged until it has been closed. */
void rf_ends_retire(struct rf_learned *learned)
{
	for (; learned && !learned->retired; learned = rf_learned_of(learned->end.mate)) {
		learned->retired = true;
		rhashtable_remove_fast(&by_key, &learned->node, by_key_params);
		hlist_del_init(&learned->unpaired_node);
		note_change(learned);
	}
}

static void describe(struct rf_learned *learned, const struct rf_frame *frame)
{
	const struct rf_end_key *key = &learned->end.key;

	strscpy(learned->netdev, frame->skb->dev->name, IFNAMSIZ);
	learned->flow.qp.info = (struct rf_qp_info){
		.id = rf_qp_new_id(),
		.link = learned->netdev,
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
}

/* Return: NULL at the limit, and the packet then passes untouched. */
struct rf_learned *rf_ends_make(const struct rf_frame *frame, const struct rf_end_key *key)
{
	struct rf_learned *learned;
	struct rf_rule_entry *entry;

	if (!rf_limit_allows(RF_LIMIT_CONNECTION_ENDS, 1))
		return NULL;
	learned = kzalloc(sizeof(*learned), GFP_ATOMIC | __GFP_NOWARN);
	if (!learned) {
		rf_limit_hit(RF_LIMIT_CONNECTION_ENDS);
		return NULL;
	}
	kref_get(&frame->tap->ref);
	rf_qp_init(&learned->flow.qp);
	learned->flow.tap = frame->tap;
	learned->flow.qp.totals = &frame->tap->totals;
	learned->flow.history = &learned->history;
	rf_end_init(&learned->end, key, &learned->history.retx);
	describe(learned, frame);
	INIT_LIST_HEAD(&learned->change_node);
	learned->net = dev_net(frame->skb->dev);
	learned->seen_at = jiffies;
	learned->flow.min_rnr_timer = DEFAULT_RNR_TIMER;
	list_for_each_entry(entry, &in_line_rules, in_line_node)
		rf_rule_list_bind_atomic(&learned->flow.qp.wire_rules, entry);
	rf_tracker_start_atomic(&learned->flow.qp);

	rf_limit_charge(RF_LIMIT_CONNECTION_ENDS, 1);
	note_change(learned);
	if (rhashtable_insert_fast(&by_key, &learned->node, by_key_params)) {
		rf_limit_hit(RF_LIMIT_CONNECTION_ENDS);
		rf_ends_retire(learned);
		return NULL;
	}
	if (key->type == RDMAFAULT_QPT_RC)
		rf_mates_await(learned);
	return learned;
}

struct rf_learned *rf_ends_find(const struct rf_frame *frame, const struct rf_end_key *key)
{
	return rhashtable_lookup(&by_key, &(struct table_key){ dev_net(frame->skb->dev), *key },
				 by_key_params);
}

struct rf_learned *rf_ends_get(const struct rf_frame *frame, const struct rf_end_key *key)
{
	struct rf_learned *learned = rf_ends_find(frame, key);

	if (learned || !rf_limit_allows(RF_LIMIT_CONNECTION_ENDS, 1))
		return learned;
	spin_lock(&rf_ends_lock);
	learned = rf_ends_find(frame, key) ?: rf_ends_make(frame, key);
	spin_unlock(&rf_ends_lock);
	return learned;
}

/* For a new connection that has the old one's key. */
struct rf_learned *rf_ends_renew(const struct rf_frame *frame, struct rf_learned *old)
{
	spin_lock(&rf_ends_lock);
	rf_ends_retire(old);
	spin_unlock(&rf_ends_lock);
	return rf_ends_get(frame, &old->end.key);
}

/* Brings the list of QPs up to date with the changes up to now. */
static void list_these(struct list_head *taken)
{
	while (!list_empty(taken)) {
		struct rf_learned *learned;
		bool retired;

		spin_lock_bh(&rf_ends_lock);
		learned = list_first_entry(taken, struct rf_learned, change_node);
		list_del_init(&learned->change_node);
		retired = learned->retired;
		spin_unlock_bh(&rf_ends_lock);

		if (!learned->listed)
			rf_qp_list_learned(&learned->flow.qp);
		learned->listed = true;
		if (retired) {
			rf_qp_close_learned(&learned->flow.qp);
			rf_limit_charge(RF_LIMIT_CONNECTION_ENDS, -1);
		} else {
			queue_delayed_work(system_dfl_wq, &ageing_work, AGEING_INTERVAL);
		}
		cond_resched();
	}
}

/* Every end made before this is listed by it, and every later one has the new rules already. */
void rf_ends_update_rules(struct list_head *added)
{
	struct rf_rule_entry *entry, *next;
	LIST_HEAD(taken);

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&rf_ends_lock);
	list_for_each_entry(entry, added, node)
		if (entry->rule.in_line)
			list_add_tail(&entry->in_line_node, &in_line_rules);
	list_for_each_entry_safe(entry, next, &in_line_rules, in_line_node)
		if (entry->dead)
			list_del(&entry->in_line_node);
	list_splice_init(&changes, &taken);
	spin_unlock_bh(&rf_ends_lock);
	list_these(&taken);
}

void rf_ends_list_changes(void)
{
	LIST_HEAD(taken);

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&rf_ends_lock);
	list_splice_init(&changes, &taken);
	spin_unlock_bh(&rf_ends_lock);
	list_these(&taken);
}

void rf_ends_sync(void)
{
	mutex_lock(&rf_control_lock);
	rf_ends_list_changes();
	mutex_unlock(&rf_control_lock);
}

static void list_changes(struct work_struct *work)
{
	rf_ends_sync();
}

/* Return: the first live end whose ID is above @id, which becomes its own. */
static struct rf_learned *next_live(unsigned long *id)
{
	struct rf_qp *qp;

	cond_resched();
	while ((qp = xa_find_after(&rf_qps, id, ULONG_MAX, XA_PRESENT)))
		if (qp->info.in_line && !qp->closing)
			return container_of(qp, struct rf_learned, flow.qp);
	return NULL;
}

static bool is_idle(struct rf_learned *learned)
{
	const struct rf_learned *mate = rf_learned_of(learned->end.mate) ?: learned;
	u64 ack_timeout_ns = READ_ONCE(learned->disconnected) ? HZ :
							  (u64)READ_ONCE(connection_idle_s) * HZ;

	return jiffies - READ_ONCE(learned->seen_at) > ack_timeout_ns &&
	       jiffies - READ_ONCE(mate->seen_at) > ack_timeout_ns;
}

static void age(struct work_struct *work)
{
	struct rf_learned *learned;
	unsigned long id = 0;

	mutex_lock(&rf_control_lock);
	while ((learned = next_live(&id))) {
		spin_lock_bh(&rf_ends_lock);
		if (!learned->retired && is_idle(learned))
			rf_ends_retire(learned);
		spin_unlock_bh(&rf_ends_lock);
	}
	rf_ends_list_changes();
	if (rf_limit_used(RF_LIMIT_CONNECTION_ENDS))
		queue_delayed_work(system_dfl_wq, &ageing_work, AGEING_INTERVAL);
	mutex_unlock(&rf_control_lock);
}

/* Once its hooks have gone. The ends that count in its totals go too, and may be learned again. */
void rf_ends_forget_tap(const struct rf_tap *tap)
{
	struct rf_learned *learned;
	unsigned long id = 0;
	int dir;

	rf_ends_list_changes();
	while ((learned = next_live(&id))) {
		spin_lock_bh(&rf_ends_lock);
		if (learned->flow.tap == tap)
			rf_ends_retire(learned);
		spin_lock(&learned->flow.qp.wire_rules.lock);
		for (dir = 0; dir < RF_DIRS; dir++)
			if (learned->taps[dir] == tap->id)
				learned->taps[dir] = 0;
		spin_unlock(&learned->flow.qp.wire_rules.lock);
		spin_unlock_bh(&rf_ends_lock);
	}
	rf_ends_list_changes();
}

int rf_ends_init(void)
{
	return rhashtable_init(&by_key, &by_key_params);
}

/* After the last tap. */
void rf_ends_exit(void)
{
	cancel_work_sync(&change_work);
	cancel_delayed_work_sync(&ageing_work);
	rhashtable_destroy(&by_key);
}
