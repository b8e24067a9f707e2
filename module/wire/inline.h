/* SPDX-License-Identifier: GPL-2.0 */
/* In-line mode: traffic that the machine forwards, and knows only from its packets. */
#ifndef RF_WIRE_INLINE_H
#define RF_WIRE_INLINE_H

#include "core/packet/pair.h"
#include "flow.h"

/* One end of a connection. It is listed, and has rules bound to it, as any QP is. */
struct rf_learned {
	struct rf_flow flow;
	struct rf_history history;	/* its flow's */
	char netdev[IFNAMSIZ];		/* that its packets enter, or else leave */

	/* Under the flow's lock. */
	unsigned long seen_at;
	u32 taps[RF_DIRS];		/* the IDs of those that its packets have passed, or 0 */
	bool disconnected;

	/* Under rf_ends_lock. Mates are set under both flows' too, and retire together. */
	struct rhash_head node;
	struct hlist_node unpaired_node;
	struct list_head change_node;	/* until it is listed, and from retiring until closed */
	bool listed;
	bool retired;
	const struct net *net;		/* only compared: it and the end's key are the key */
	struct rf_end end;
};

static inline struct rf_learned *rf_learned_of(struct rf_end *end)
{
	return end ? container_of(end, struct rf_learned, end) : NULL;
}

/* netdevs.c: which netdevs are watched. All but the last under rf_control_lock. */
int rf_netdevs_claim(struct rf_rule *rule, const char *line, struct rf_error *error);
void rf_netdevs_unclaim(const struct rf_rule *rule);
int rf_netdevs_ask(struct rf_scan *scan, bool wanted);
void rf_netdevs_settle(bool commit);
void rf_netdevs_close_all(void);

/* ends.c: the table. These from a hook. */
struct rf_learned *rf_ends_find(const struct rf_frame *frame, const struct rf_end_key *key);
struct rf_learned *rf_ends_get(const struct rf_frame *frame, const struct rf_end_key *key);
struct rf_learned *rf_ends_renew(const struct rf_frame *frame, struct rf_learned *old);
/* These two under the lock. */
extern spinlock_t rf_ends_lock;
struct rf_learned *rf_ends_make(const struct rf_frame *frame, const struct rf_end_key *key);
void rf_ends_retire(struct rf_learned *learned);

int rf_ends_init(void);
void rf_ends_exit(void);
/* Under rf_control_lock. */
void rf_ends_list_changes(void);
void rf_ends_sync(void);
void rf_ends_update_rules(struct list_head *added);
void rf_ends_forget_tap(const struct rf_tap *tap);

/* mates.c. From a hook, and the first under rf_ends_lock. */
void rf_mates_await(struct rf_learned *learned);
void rf_mates_pair_by_response(const struct rf_frame *frame, struct rf_learned *responder);
void rf_mates_learn_from_cm(const struct rf_frame *frame, struct rf_cm_message *cm);
void rf_mates_lock(struct rf_learned *a, struct rf_learned *b);
void rf_mates_unlock(struct rf_learned *a, struct rf_learned *b);

/* forward.c. As rf_flow_process(). */
bool rf_inline_process(struct rf_frame *frame);

#endif
