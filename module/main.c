// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "common/event.h"
#include "common/limit.h"
#include "common/qp_life.h"
#include "common/site.h"
#include "control.h"
#include "verbs/cm.h"
#include "verbs/plane.h"
#include "wire/timed_work.h"
#include "wire/plane.h"

static int __init rdmafault_init(void)
{
	int err;

	rf_wire_plane = &rf_wire_ops;
	rf_verbs_plane = &rf_verbs_ops;
	/* The workqueue posts held work requests, which may be the I/O that frees memory. */
	rf_wq = alloc_workqueue("rdmafault", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!rf_wq)
		return -ENOMEM;
	rf_wire_wq = alloc_workqueue("rdmafault_wire", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!rf_wire_wq) {
		err = -ENOMEM;
		goto err_wq;
	}
	err = rf_limits_init();
	if (err)
		goto err_wire_wq;
	err = rf_sites_init();
	if (err)
		goto err_limits;
	err = rf_cm_events_init();
	if (err)
		goto err_sites;
	err = rf_event_init(&rf_family);
	if (err)
		goto err_cm;
	err = rf_verbs_init();
	if (err)
		goto err_event;
	err = rf_qp_table_init();
	if (err)
		goto err_verbs;
	err = rf_wire_init();
	if (err)
		goto err_table;
	err = genl_register_family(&rf_family);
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
	genl_unregister_family(&rf_family);
err_wire:
	rf_wire_stop();
	rf_qps_exit();
	rf_wire_exit();
err_table:
	rf_qp_table_exit();
err_verbs:
	rf_verbs_exit();
err_event:
	rf_event_exit();
err_cm:
	rf_cm_events_exit();
err_sites:
	rf_sites_exit();
err_limits:
	rf_limits_exit();
err_wire_wq:
	destroy_workqueue(rf_wire_wq);
err_wq:
	destroy_workqueue(rf_wq);
	return err;
}

static void __exit rdmafault_exit(void)
{
	rf_debugfs_exit();
	/* The rules go first, so that what they hold leaves in order while the hooks remain. */
	rf_changes_exit();
	rf_watch_close_all();
	rf_client_exit();
	rf_cm_events_exit();
	rf_cm_unhook();
	rf_verbs_wait_for_wrappers();
	rf_cm_release();
	rf_links_stop_ticking();
	rf_event_stop();
	genl_unregister_family(&rf_family);
	rf_wire_stop();
	rf_qps_exit();
	rf_wire_exit();
	rf_qp_table_exit();
	rf_verbs_exit();
	rf_event_exit();
	rf_sites_exit();
	destroy_workqueue(rf_wire_wq);
	destroy_workqueue(rf_wq);
	rf_limits_exit();
}

module_init(rdmafault_init);
module_exit(rdmafault_exit);

MODULE_DESCRIPTION("RDMA fault injection and retransmission accounting");
MODULE_LICENSE("GPL");
