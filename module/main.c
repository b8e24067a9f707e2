// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "debugfs.h"
#include "device.h"
#include "event.h"
#include "main.h"
#include "netlink.h"
#include "qp.h"
#include "ruleset.h"
#include "verbs/call.h"
#include "verbs/ops.h"
#include "wire/inline.h"

DEFINE_MUTEX(rf_control_lock);	/* see main.h */
struct workqueue_struct *rf_wq;

static int __init rdmafault_init(void)
{
	int err;

	/* It posts held work requests, which may be the I/O that frees memory. */
	rf_wq = alloc_workqueue("rdmafault", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!rf_wq)
		return -ENOMEM;
	err = rf_event_init();
	if (err)
		goto err_wq;
	err = rf_qp_table_init();
	if (err)
		goto err_event;
	err = rf_taps_init();
	if (err)
		goto err_table;
	err = rf_netlink_init();
	if (err)
		goto err_taps;
	err = rf_devices_init();
	if (err)
		goto err_netlink;
	rf_debugfs_init();
	return 0;

err_netlink:
	rf_verbs_wait_for_wrappers();
	rf_event_stop();
	rf_netlink_exit();
err_taps:
	rf_taps_exit();
err_table:
	rf_qp_table_exit();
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
	rf_ruleset_exit();
	rf_netdevs_close_all();
	rf_devices_exit();
	rf_verbs_wait_for_wrappers();
	rf_links_stop_ticking();
	rf_srqs_exit();
	rf_event_stop();
	rf_netlink_exit();
	rf_taps_exit();
	rf_qp_table_exit();
	rf_event_exit();
	destroy_workqueue(rf_wq);
}

module_init(rdmafault_init);
module_exit(rdmafault_exit);

MODULE_DESCRIPTION("RDMA fault injection and retransmission accounting");
MODULE_LICENSE("GPL");
