/* SPDX-License-Identifier: GPL-2.0 */
/* What the three files of the CM's faults share. All of it needs the hooks to be installed. */
#ifndef RF_VERBS_CM_HOOK_H
#define RF_VERBS_CM_HOOK_H

#include <rdma/ib_cm.h>
#include <rdma/iw_cm.h>
#include <rdma/rdma_cm.h>

#include "common/symbol.h"

enum rf_cm_function {
#define RF_CM_FUNCTION(module, name, ...) RF_CM_FN_##name,
#include "cm_table.h"
	RF_CM_FN_COUNT
};

extern struct rf_wanted_symbol rf_cm_functions[RF_CM_FN_COUNT];

/* The module is not linked against the CM, so that it loads without it. */
#define rf_cm_address(name) ((void *)rf_cm_functions[RF_CM_FN_##name].address)
#define rf_cm_real(name) ((typeof(name) *)rf_cm_address(name))

/* These are the arguments of a function that is being entered. A filter may change the first. */
struct rf_cm_args {
	unsigned long arg[4];
	void *divert_to;		/* If set, this function runs in its place. */
};

/* cm_hook.c */
struct rdma_restrack_entry *rf_cm_id_res(struct rdma_cm_id *id);
void rf_cm_visit_ids(struct ib_device *ibdev, void (*visit)(struct rdma_cm_id *id, void *data),
		     void *data);

/* cm_call.c has the wrappers and the filters that cm_table.h names. */
extern typeof(__rdma_create_kernel_id) rf_cm_create_id;
extern typeof(rdma_resolve_addr) rf_cm_resolve_addr;
extern typeof(rdma_resolve_route) rf_cm_resolve_route;
extern typeof(rdma_listen) rf_cm_listen;
extern typeof(rdma_connect) rf_cm_connect, rf_cm_connect_locked;
extern typeof(rdma_accept) rf_cm_accept;
int rf_cm_handle_req(struct ib_cm_id *ib_id, const struct ib_cm_event *event);
void rf_cm_filter_addr(struct rf_cm_args *args);
void rf_cm_filter_work(struct rf_cm_args *args);
void rf_cm_filter_req(struct rf_cm_args *args);
void rf_cm_filter_rej(struct rf_cm_args *args);
void rf_cm_filter_rep(struct rf_cm_args *args);
void rf_cm_filter_notify(struct rf_cm_args *args);
struct ib_cm_id *rf_cm_ib_id(struct rdma_cm_id *id);
void rf_cm_calls_drain(void);

/* cm_event.c */
int rf_cm_fail_over(struct net *net, int ifindex);

#endif
