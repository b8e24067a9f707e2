// SPDX-License-Identifier: GPL-2.0
/*
 * What each provider does. The functions are those of rdma-core 64, except that the queries are
 * answered by the drivers of Linux 6.12. The stand-in's file name chooses the row.
 */
#include <err.h>
#include <string.h>

#include "standin.h"

static const struct driver drivers[] = {
	{
		.name = "libbnxt_re",
		.has_batches = true,
		/* bnxt_re_poll_flush_wcs() reports every entry of the ring, with its opcode. */
		.flushes_finished = true,
		.flush_has_opcode = true,
		/* bnxt_re_send_wr_abort() keeps the PSNs that bnxt_re_fill_psns() has used up. */
		.abort_is_incomplete = true,
		/* bnxt_re_send_wr_complete() writes to the last request's header. */
		.empty_batch_crashes = true,
	}, {
		.name = "libefa",
		.has_batches = true,
		/* efa_post_send_validate() and efa_post_recv_validate() read ibv_qp.state. */
		.refusal = EINVAL,
		/* efa_modify_qp() writes it. */
		.modify_sets_state = true,
		/* efa_query_qp() refuses a mask that asks for more than it has. */
		.query = QUERY_NARROW,
	}, {
		.name = "liberdma",
		/* erdma_post_send() and erdma_post_recv() return a negative errno. */
		.refusal = -EIO,
		/* erdma_modify_qp() takes the queues' locks. */
		.modify_locks_sq = true,
		/* erdma_query_qp() reports no timeout and no retry counts. */
		.query = QUERY_WITHOUT_TIMERS,
	}, {
		.name = "libhns",
		.has_batches = true,
		/* hns_roce_u_v2_post_send() and its siblings end with that modify. */
		.late_flush = FLUSHES_AT_EACH_MODIFY,
		/* hns_roce_u_v2_modify_qp() takes the queues' locks for a move to ERR. */
		.modify_sets_state = true,
		.modify_locks_sq = true,
		/* hns_roce_flush_cqe() makes that move when an error is polled. */
		.poll_fails_qp = true,
	}, {
		.name = "libirdma",
		/* irdma_upost_send() and irdma_upost_recv() decide on irdma_issue_flush(). */
		.late_flush = FLUSHES_IF_RING_EMPTY,
		/* irdma_uk_cq_poll_cmpl() flushes from the tail of the ring. */
		.flushes_finished = true,
		/* irdma_process_cqe() sets the opcode whatever the status is. */
		.flush_has_opcode = true,
		/* irdma_query_qp() reports no timeout and no address. */
		.query = QUERY_WITHOUT_TIMEOUT,
	}, {
		.name = "libmana",
		/* mana_ib_post_send() and mana_ib_post_recv() read ibv_qp.state. */
		.refusal = EINVAL,
		/* mana_modify_qp() takes the queues' locks. */
		.modify_locks_sq = true,
		/* mana_ctx_ops has no query_qp. */
		.query = QUERY_NONE,
	}, {
		.name = "libmlx5",
		.has_batches = true,
		/* mlx5_wq_overflow() reads the tail again under the CQ's lock. */
		.full_queue_locks_cq = true,
		/* mlx5_ib_modify_qp() chooses the firmware's command by cur_qp_state. */
		.modify_trusts_cur_state = true,
		/* mlx5_parse_cqe() passes the firmware's value on. This one has been published. */
		.flush_vendor_err = 0xf9,
	},
};

const struct driver *driver;

static __attribute__((constructor)) void choose_driver(void)
{
	Dl_info us;
	size_t i;

	if (!dladdr(drivers, &us))
		errx(1, "stand-in: cannot find my own file");
	for (i = 0; i < sizeof(drivers) / sizeof(*drivers); i++)
		if (!strncmp(basename(us.dli_fname), drivers[i].name, strlen(drivers[i].name)))
			driver = &drivers[i];
	if (!driver)
		errx(1, "stand-in: %s is not named for a driver", us.dli_fname);
}
