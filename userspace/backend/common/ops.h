/* SPDX-License-Identifier: GPL-2.0 */
/* Each back end implements this interface. Commands do not include this header. */
#ifndef RF_BACKEND_COMMON_OPS_H
#define RF_BACKEND_COMMON_OPS_H

#include <libmnl/libmnl.h>

#include "model/rule.h"
#include "shm/shm.h"
#include "public.h"

struct leased_rule {
	u32 id;			/* the first back end that takes the rule sets it */
	char *text;		/* the module replaces it by its own, which has the seed */
	struct rf_rule rule;
	bool in_module;
	bool in_library;
	bool own_tree;		/* it selects the processes of our command, and no others */
	struct shm_rule posted;	/* what the library is given */
	json_object *bystanders; /* keyed by name; NULL if we do not look for them */
};

/* A process has one lease open at a time, so a back end may keep its part in static variables. */
struct lease {
	enum lease_kind kind;
	bool rehearsal;
	bool only_library;
	bool quiet;		/* the rules being added will never start, so they get no notes */
	struct leased_rule *rules;
	size_t count;
	struct qp_list before;	/* the machine's QPs, for finding bystanders */
	bool has_before;
};

/*
 * An operation that a back end lacks is NULL. Each back end adds to the list that the
 * earlier ones have filled. An operation with @done clears it, after a warning, if a rule stays.
 */
struct backend_ops {
	void (*list_qps)(const char *filter, struct qp_list *list);
	void (*reset_qps)(void);
	void (*add_losses)(struct qp_losses *losses);
	void (*list_pfc)(const struct rf_selection *filter, struct pfc_list *list);
	void (*list_links)(link_handler *handler, void *context);
	void (*warn_of_limits)(void);

	void (*list_rules)(struct rule_list *list);
	/* This deletes every rule if @rule is NULL. */
	void (*delete_rules)(const struct rule_record *rule, bool *done);

	/* These get all the rules of a lease, and skip those that were placed elsewhere. */
	void (*lease_add)(const struct lease *lease, struct leased_rule *rules, size_t count);
	void (*lease_list)(struct rule_list *list);
	void (*lease_delete)(const struct lease *lease, const struct leased_rule *rule, bool *done);
	void (*lease_close)(const struct lease *lease);
};

/* These send requests to the module's family and to the kernel's RDMA netlink alike. */
#define NETLINK_RECEIVE_SIZE 32768
struct mnl_socket *netlink_open(int protocol);
int netlink_talk(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t callback,
		 void *data);

#endif
