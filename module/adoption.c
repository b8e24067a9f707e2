// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the QPs that are older than the module. Restrack has no iterator, so
 * each QP number is tried until we have as many as it has. That can take 2^24
 * tries, and a client is added under locks that every netdev's removal waits for.
 */
#include "adoption.h"
#include "common/compat.h"
#include "common/limit.h"
#include "common/qp_life.h"

#define QPNS_AT_ONCE 256

static struct workqueue_struct *adoption_wq;

static void adopt_by_id(struct rf_device *dev, u32 id)
{
	struct rdma_restrack_entry *res = rdma_restrack_get_byid(dev->ibdev, RDMA_RESTRACK_QP, id);

	if (IS_ERR(res))
		return;
	dev->adoption.left_out += !rf_qp_adopt(container_of(res, struct ib_qp, res));
	rdma_restrack_put(res);
}

/* Return: whether there may be more. */
static bool adopt_some(struct rf_device *dev)
{
	struct rf_adoption *adoption = &dev->adoption;

	do {
		adopt_by_id(dev, adoption->next_qpn);
	} while (++adoption->next_qpn % QPNS_AT_ONCE);
	return adoption->next_qpn <= RF_QPN_MASK && !READ_ONCE(dev->leaving) &&
	       READ_ONCE(dev->restracked_qps) + adoption->left_out <
	       rf_restrack_count(dev->ibdev, RDMA_RESTRACK_QP) &&
	       rf_limit_allows(RF_LIMIT_QPS, 1);
}

static void adopt_rest(struct work_struct *work)
{
	while (adopt_some(container_of(work, struct rf_device, adoption.work)))
		cond_resched();
}

/* A new device has only the QPs that are found at once. */
void rf_adoption_start(struct rf_device *dev)
{
	u32 port;

	INIT_WORK(&dev->adoption.work, adopt_rest);
	rdma_for_each_port(dev->ibdev, port) {
		adopt_by_id(dev, port << 24);
		adopt_by_id(dev, port << 24 | 1);
	}
	if (adopt_some(dev))
		queue_work(adoption_wq, &dev->adoption.work);
}

/* For a device that is leaving. */
void rf_adoption_stop(struct rf_device *dev)
{
	cancel_work_sync(&dev->adoption.work);
}

/* So that the table is complete when insmod returns. */
void rf_adoptions_wait(void)
{
	flush_workqueue(adoption_wq);
}

int rf_adoptions_init(void)
{
	adoption_wq = alloc_workqueue("rdmafault_adopt", WQ_UNBOUND, 0);
	return adoption_wq ? 0 : -ENOMEM;
}

void rf_adoptions_exit(void)
{
	destroy_workqueue(adoption_wq);
}
