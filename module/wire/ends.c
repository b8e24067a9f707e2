// SPDX-License-Identifier: GPL-2.0
/*
 * The table of the ends learned in line. An end is made, given its rules and
 * paired in the hook, so that its very first packet can be faulted. A work item
 * then lists it among the QPs, and closes it there once it has retired.
 */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/module.h>
#include <linux/rhashtable.h>

#include "../limit.h"
#include "../main.h"
#include "inline.h"

/* Longer than a round trip, so the request that a response answers has been seen. */
#define PAIRING_SETTLED_NS (100 * NSEC_PER_MSEC)
/* So that no packet costs more than this many tries. */
#define CANDIDATES_MAX 4096
#define UNPAIRED_HASH_BITS 10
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

static const struct rhashtable_params by_key_params = {
	.head_offset = offsetof(struct rf_learned, node),
	.key_offset = offsetof(struct rf_learned, net),
	.key_len = sizeof(struct table_key),
	.automatic_shrinking = true,
};

/* Guards changes to all of these. It is outside the flows' locks. */
static DEFINE_SPINLOCK(lock);
static struct rhashtable by_key;
static DEFINE_HASHTABLE(unpaired, UNPAIRED_HASH_BITS);	/* by their addresses, newest first */
static LIST_HEAD(changes);
static LIST_HEAD(rules);		/* those in line, oldest first */

static void list_changes(struct work_struct *work);
static void age(struct work_struct *work);
static DECLARE_WORK(change_work, list_changes);
static DECLARE_DELAYED_WORK(ageing_work, age);

/* @b may be NULL. sparse cannot follow that, so it is told that nothing is held. */
void rf_ends_lock_pair(struct rf_learned *a, struct rf_learned *b)
{
	if (b && b < a)
		swap(a, b);
	spin_lock(&a->qp.flow.site.lock);
	__release(a);
	if (b) {
		spin_lock_nested(&b->qp.flow.site.lock, SINGLE_DEPTH_NESTING);
		__release(b);
	}
}

void rf_ends_unlock_pair(struct rf_learned *a, struct rf_learned *b)
{
	if (b) {
		__acquire(b);
		spin_unlock(&b->qp.flow.site.lock);
	}
	__acquire(a);
	spin_unlock(&a->qp.flow.site.lock);
}

static void note_change(struct rf_learned *learned)
{
	if (list_empty(&learned->change_node))
		list_add_tail(&learned->change_node, &changes);
	queue_work(system_unbound_wq, &change_work);
}

static struct hlist_head *unpaired_between(const struct rf_addr *local, const struct rf_addr *peer)
{
	u32 hash = jhash2(peer->words, ARRAY_SIZE(peer->words), 0);

	hash = jhash2(local->words, ARRAY_SIZE(local->words), hash);
	return &unpaired[hash % HASH_SIZE(unpaired)];
}

static void await_mate(struct rf_learned *learned)
{
	const struct rf_end_key *key = &learned->end.key;

	if (hlist_unhashed(&learned->unpaired_node))
		hlist_add_head(&learned->unpaired_node, unpaired_between(&key->local, &key->peer));
}

static bool is_between(const struct rf_learned *learned, const struct rf_frame *frame,
		       const struct rf_addr *local, const struct rf_addr *peer)
{
	return net_eq(learned->net, dev_net(frame->skb->dev)) &&
	       rf_addr_equal(&learned->end.key.local, local) &&
	       rf_addr_equal(&learned->end.key.peer, peer);
}

/* It stays charged until it has been closed. */
static void retire(struct rf_learned *learned)
{
	for (; learned && !learned->retired; learned = rf_learned_of(learned->end.mate)) {
		learned->retired = true;
		rhashtable_remove_fast(&by_key, &learned->node, by_key_params);
		hash_del(&learned->unpaired_node);
		note_change(learned);
	}
}

static void describe(struct rf_learned *learned, const struct rf_frame *frame)
{
	const struct rf_end_key *key = &learned->end.key;

	strscpy(learned->netdev, frame->skb->dev->name, IFNAMSIZ);
	learned->qp.subject = (struct rf_subject){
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
static struct rf_learned *make(const struct rf_frame *frame, const struct rf_end_key *key)
{
	struct rf_learned *learned;
	struct rf_armed *armed;

	if (!rf_limit_allows(RF_LIMIT_CONNECTION_ENDS, 1))
		return NULL;
	learned = kzalloc(sizeof(*learned), GFP_ATOMIC | __GFP_NOWARN);
	if (!learned) {
		rf_limit_hit(RF_LIMIT_CONNECTION_ENDS);
		return NULL;
	}
	kref_get(&frame->tap->ref);
	rf_qp_init(&learned->qp, frame->tap, &(struct ib_qp_cap){});
	learned->qp.totals = &frame->tap->totals;
	rf_end_init(&learned->end, key, &learned->qp.flow.meter);
	describe(learned, frame);
	INIT_LIST_HEAD(&learned->change_node);
	learned->net = dev_net(frame->skb->dev);
	learned->seen_at = jiffies;
	learned->qp.flow.min_rnr_timer = DEFAULT_RNR_TIMER;
	list_for_each_entry(armed, &rules, in_line_node)
		rf_site_bind_atomic(&learned->qp.flow.site, armed);

	rf_limit_charge(RF_LIMIT_CONNECTION_ENDS, 1);
	note_change(learned);
	if (rhashtable_insert_fast(&by_key, &learned->node, by_key_params)) {
		rf_limit_hit(RF_LIMIT_CONNECTION_ENDS);
		retire(learned);
		return NULL;
	}
	if (key->type == RDMAFAULT_QPT_RC)
		await_mate(learned);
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
	spin_lock(&lock);
	learned = rf_ends_find(frame, key) ?: make(frame, key);
	spin_unlock(&lock);
	return learned;
}

/* For a new connection that has the old one's key. */
struct rf_learned *rf_ends_renew(const struct rf_frame *frame, struct rf_learned *old)
{
	spin_lock(&lock);
	retire(old);
	spin_unlock(&lock);
	return rf_ends_get(frame, &old->end.key);
}

static void pair(struct rf_learned *requester, struct rf_learned *responder,
		 const struct rf_packet *response)
{
	u32 *way_out = &responder->taps[RDMAFAULT_DIR_TX];

	hash_del(&requester->unpaired_node);
	hash_del(&responder->unpaired_node);
	rf_ends_lock_pair(requester, responder);
	rf_ends_pair(&requester->end, &responder->end, response);
	requester->qp.subject.lqpn = rf_end_qpn(&requester->end);
	responder->qp.subject.lqpn = rf_end_qpn(&responder->end);
	/* A response leaves where its request entered: it must not count as received before. */
	*way_out = *way_out ?: requester->taps[RDMAFAULT_DIR_RX];
	rf_ends_unlock_pair(requester, responder);
}

/* Return: false if there were too many to try them all. */
static bool try_candidates(const struct rf_frame *frame, struct rf_pairing *pairing,
			   const struct rf_learned *responder,
			   void (*try)(struct rf_pairing *pairing, struct rf_end *candidate))
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_learned *candidate;
	u32 count = 0;

	hlist_for_each_entry(candidate, unpaired_between(&pkt->dst, &pkt->src), unpaired_node) {
		if (++count > CANDIDATES_MAX)
			return false;
		if (candidate == responder || !is_between(candidate, frame, &pkt->dst, &pkt->src))
			continue;
		spin_lock(&candidate->qp.flow.site.lock);
		try(pairing, &candidate->end);
		spin_unlock(&candidate->qp.flow.site.lock);
	}
	return true;
}

static void doubt(struct rf_pairing *pairing, struct rf_end *candidate)
{
	rf_pairing_doubt(pairing, candidate);
}

void rf_ends_pair_by_response(const struct rf_frame *frame, struct rf_learned *responder)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_pairing pairing = { .response = pkt };

	if (hlist_empty(unpaired_between(&pkt->dst, &pkt->src)))
		return;
	spin_lock(&lock);
	if (!hlist_unhashed(&responder->unpaired_node)) {
		pairing.settled = try_candidates(frame, &pairing, responder, rf_pairing_offer) &&
				  ktime_get_ns() - frame->tap->opened_at > PAIRING_SETTLED_NS;
		if (rf_pairing_choice(&pairing))
			pair(rf_learned_of(rf_pairing_choice(&pairing)), responder, pkt);
		else if (pairing.best)
			try_candidates(frame, &pairing, responder, doubt);
	}
	spin_unlock(&lock);
}

/* Return: the end that will send to the QP which the message names, if that is news. */
static struct rf_learned *announce(const struct rf_frame *frame, const struct rf_cm_message *cm)
{
	struct rf_learned *learned;
	struct rf_end_key key;
	int dir;

	rf_end_key_of_cm(&key, &frame->packet, cm);
	learned = rf_ends_find(frame, &key);
	if (learned && learned->end.announced && learned->end.cm.sender_id == cm->sender_id)
		return NULL;
	retire(learned);
	learned = make(frame, &key);
	if (!learned)
		return NULL;

	await_mate(learned);
	spin_lock(&learned->qp.flow.site.lock);
	rf_end_announce(&learned->end, cm);
	if (cm->type == RDMAFAULT_QPT_RC)
		learned->qp.attrs = (struct rf_qp_attrs){
			.known = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_PATH_MTU,
			.timeout = cm->timeout,
			.retry_cnt = cm->retry_cnt,
			.rnr_retry = cm->rnr_retry,
			.path_mtu = cm->mtu,
		};
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_stream_start(&learned->qp.flow.streams[dir], cm->psn, true);
	if (frame->dir == RDMAFAULT_DIR_RX)
		learned->taps[RDMAFAULT_DIR_TX] = frame->tap->id;
	spin_unlock(&learned->qp.flow.site.lock);
	return learned;
}

static void learn_reply(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_learned *passive, *active;
	u32 count = 0;

	hlist_for_each_entry(passive, unpaired_between(&pkt->src, &pkt->dst), unpaired_node) {
		if (++count > CANDIDATES_MAX)
			return;
		if (!is_between(passive, frame, &pkt->src, &pkt->dst) ||
		    !rf_end_is_answered_by(&passive->end, cm))
			continue;
		active = announce(frame, cm);
		if (active && !passive->retired)
			pair(active, passive, NULL);
		return;
	}
}

/* Its last packets may still be on their way, so it only ages faster. */
static void learn_disconnect(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	struct rf_learned *learned;
	struct rf_end_key key;

	for (cm->type = RDMAFAULT_QPT_RC; cm->type <= RDMAFAULT_QPT_UC; cm->type++) {
		rf_end_key_of_cm(&key, &frame->packet, cm);
		learned = rf_ends_find(frame, &key);
		if (learned && (!learned->end.announced ||
				learned->end.cm.sender_id == cm->receiver_id))
			WRITE_ONCE(learned->disconnected, true);
	}
}

void rf_ends_learn_from_cm(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	spin_lock(&lock);
	if (frame->packet.kinds & RF_KIND(CM_REQ))
		announce(frame, cm);
	else if (frame->packet.kinds & RF_KIND(CM_REP))
		learn_reply(frame, cm);
	else
		learn_disconnect(frame, cm);
	spin_unlock(&lock);
}

/* Brings the list of QPs up to date with the changes up to now. */
static void list_these(struct list_head *taken)
{
	while (!list_empty(taken)) {
		struct rf_learned *learned;
		bool retired;

		spin_lock_bh(&lock);
		learned = list_first_entry(taken, struct rf_learned, change_node);
		list_del_init(&learned->change_node);
		retired = learned->retired;
		spin_unlock_bh(&lock);

		if (!learned->listed)
			rf_qp_list_learned(&learned->qp);
		learned->listed = true;
		if (retired) {
			rf_qp_close_learned(&learned->qp);
			rf_limit_charge(RF_LIMIT_CONNECTION_ENDS, -1);
		} else {
			queue_delayed_work(system_unbound_wq, &ageing_work, AGEING_INTERVAL);
		}
		cond_resched();
	}
}

/* Every end made before this is listed by it, and every later one has the new rules already. */
void rf_ends_update_rules(struct list_head *added)
{
	struct rf_armed *armed, *next;
	LIST_HEAD(taken);

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&lock);
	list_for_each_entry(armed, added, node)
		if (armed->rule.in_line)
			list_add_tail(&armed->in_line_node, &rules);
	list_for_each_entry_safe(armed, next, &rules, in_line_node)
		if (armed->dead)
			list_del(&armed->in_line_node);
	list_splice_init(&changes, &taken);
	spin_unlock_bh(&lock);
	list_these(&taken);
}

void rf_ends_list_changes(void)
{
	LIST_HEAD(taken);

	lockdep_assert_held(&rf_control_lock);
	spin_lock_bh(&lock);
	list_splice_init(&changes, &taken);
	spin_unlock_bh(&lock);
	list_these(&taken);
}

static void list_changes(struct work_struct *work)
{
	mutex_lock(&rf_control_lock);
	rf_ends_list_changes();
	mutex_unlock(&rf_control_lock);
}

/* Return: the first live end whose ID is above @id, which becomes its own. */
static struct rf_learned *next_live(unsigned long *id)
{
	struct rf_qp *qp;

	cond_resched();
	while ((qp = xa_find_after(&rf_qps, id, ULONG_MAX, XA_PRESENT)))
		if (qp->subject.in_line && !qp->closing)
			return container_of(qp, struct rf_learned, qp);
	return NULL;
}

static bool is_idle(struct rf_learned *learned)
{
	const struct rf_learned *mate = rf_learned_of(learned->end.mate) ?: learned;
	u64 patience = READ_ONCE(learned->disconnected) ? HZ :
							  (u64)READ_ONCE(connection_idle_s) * HZ;

	return jiffies - READ_ONCE(learned->seen_at) > patience &&
	       jiffies - READ_ONCE(mate->seen_at) > patience;
}

static void age(struct work_struct *work)
{
	struct rf_learned *learned;
	unsigned long id = 0;

	mutex_lock(&rf_control_lock);
	while ((learned = next_live(&id))) {
		spin_lock_bh(&lock);
		if (!learned->retired && is_idle(learned))
			retire(learned);
		spin_unlock_bh(&lock);
	}
	rf_ends_list_changes();
	if (rf_limit_used(RF_LIMIT_CONNECTION_ENDS))
		queue_delayed_work(system_unbound_wq, &ageing_work, AGEING_INTERVAL);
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
		spin_lock_bh(&lock);
		if (learned->qp.flow.tap == tap)
			retire(learned);
		spin_lock(&learned->qp.flow.site.lock);
		for (dir = 0; dir < RF_DIRS; dir++)
			if (learned->taps[dir] == tap->id)
				learned->taps[dir] = 0;
		spin_unlock(&learned->qp.flow.site.lock);
		spin_unlock_bh(&lock);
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
