// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "change.h"
#include "client.h"
#include "common/event.h"
#include "common/qp_life.h"
#include "debugfs.h"
#include "netlink.h"
#include "verbs/call.h"
#include "verbs/ops.h"
#include "verbs/plane.h"
#include "wire/inline.h"
#include "wire/plane.h"

static int __init rdmafault_init(void)
{
	int err;

	rf_wire_plane = &rf_wire_ops;
	rf_verbs_plane = &rf_verbs_ops;
	/* It posts held work requests, which may be the I/O that frees memory. */
	rf_wq = alloc_workqueue("rdmafault", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!rf_wq)
		return -ENOMEM;
	err = rf_event_init(&rf_family);
	if (err)
		goto err_wq;
	err = rf_flows_init();
	if (err)
		goto err_event;
	err = rf_qp_table_init();
	if (err)
		goto err_flows;
	err = rf_wire_init();
	if (err)
		goto err_table;
	err = rf_netlink_init();
	if (err)
		goto err_wire;
	err = rf_client_init();
	if (err)
		goto err_netlink;
	rf_debugfs_init();
	return 0;

err_netlink:
	rf_verbs_wait_for_wrappers();
	rf_event_stop();
	rf_netlink_exit();
err_wire:
	rf_wire_exit();
	rf_qps_exit();
err_table:
	rf_qp_table_exit();
err_flows:
	rf_flows_exit();
err_event:
	rf_event_exit();
err_wq:
	destroy_workqueue(rf_wq);
	return err;
}

static void __exit rdmafault_exit(void)
{
	rf_debugfs_exit();
	/* First, so that what the rules hold leaves in order while the hooks still stand. */
	rf_changes_exit();
	rf_netdevs_close_all();
	rf_client_exit();
	rf_verbs_wait_for_wrappers();
	rf_links_stop_ticking();
	rf_srqs_exit();
	rf_event_stop();
	rf_netlink_exit();
	rf_wire_exit();
	rf_qps_exit();
	rf_qp_table_exit();
	rf_flows_exit();
	rf_event_exit();
	destroy_workqueue(rf_wq);
}

module_init(rdmafault_init);
module_exit(rdmafault_exit);

MODULE_DESCRIPTION("RDMA fault injection and retransmission accounting");
MODULE_LICENSE("GPL");
