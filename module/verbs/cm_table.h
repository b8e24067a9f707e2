/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every function of the CM that the module hooks or calls.
 *
 *	RF_CM_FUNCTION(module, name, fields of struct hook...)
 *
 * A wrapper runs in place of the function, and may sleep. A filter runs inside ftrace's callback,
 * before the function. The static functions here are all called through pointers, so no compiler
 * inlines them. The rows of one module are adjacent. The includer defines RF_CM_FUNCTION.
 */

RF_CM_FUNCTION(rdma_cm, __rdma_create_kernel_id, .wrapper = rf_cm_create_id)
RF_CM_FUNCTION(rdma_cm, rdma_resolve_addr, .wrapper = rf_cm_resolve_addr)
RF_CM_FUNCTION(rdma_cm, rdma_resolve_route, .wrapper = rf_cm_resolve_route)
RF_CM_FUNCTION(rdma_cm, rdma_listen, .wrapper = rf_cm_listen)
RF_CM_FUNCTION(rdma_cm, rdma_connect, .wrapper = rf_cm_connect)
RF_CM_FUNCTION(rdma_cm, rdma_connect_locked, .wrapper = rf_cm_connect_locked)
RF_CM_FUNCTION(rdma_cm, rdma_accept, .wrapper = rf_cm_accept)
RF_CM_FUNCTION(rdma_cm, cma_ib_req_handler, .wrapper = rf_cm_handle_req)
RF_CM_FUNCTION(rdma_cm, addr_handler, .filter = rf_cm_filter_addr)
RF_CM_FUNCTION(rdma_cm, cma_work_handler, .filter = rf_cm_filter_work)
RF_CM_FUNCTION(rdma_cm, cma_ib_handler, .filter = rf_cm_filter_rej)
RF_CM_FUNCTION(rdma_cm, cma_listen_handler)
RF_CM_FUNCTION(rdma_cm, cma_netdev_callback)
RF_CM_FUNCTION(rdma_cm, rdma_destroy_id)
RF_CM_FUNCTION(rdma_cm, rdma_lock_handler)
RF_CM_FUNCTION(rdma_cm, rdma_unlock_handler)
RF_CM_FUNCTION(rdma_cm, rdma_notify)
RF_CM_FUNCTION(ib_cm, ib_send_cm_req, .filter = rf_cm_filter_req)
RF_CM_FUNCTION(ib_cm, ib_send_cm_rep, .filter = rf_cm_filter_rep)
RF_CM_FUNCTION(ib_cm, ib_cm_notify, .filter = rf_cm_filter_notify)
RF_CM_FUNCTION(ib_cm, ib_send_cm_rej)
RF_CM_FUNCTION(ib_cm, ib_send_cm_dreq)
RF_CM_FUNCTION(iw_cm, iw_cm_accept, .filter = rf_cm_filter_rep)

#undef RF_CM_FUNCTION
