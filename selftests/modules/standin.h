/* SPDX-License-Identifier: GPL-2.0 */
#ifndef STANDIN_H
#define STANDIN_H

#include <rdma/ib_verbs.h>

enum query { QUERY_ALL, QUERY_WITHOUT_TIMEOUT, QUERY_WITHOUT_TIMERS, QUERY_NARROW, QUERY_NONE };

/* standin_main.c names the source of each value. */
struct driver {
	const char *name;
	enum rdma_driver_id id;
	enum query query;
	int qp1_refusal;	/* The errno of a QP1 send that is refused for a passing reason. */
};

struct tracked_qp {
	struct list_head node;
	struct ib_qp *qp;
};

struct standin {
	struct ib_device *device;
	struct list_head qps;		/* These were created while the ops were wrapped. */
	struct ib_qp *qp1_sender;	/* If it exists, it carries the sends of QP1. */
	bool fatal;
};

/* standin_main.c */
extern const struct driver *driver;
extern struct ib_device_ops rxe;
extern atomic_t qp1_refusals;
struct standin *standin_of(const struct ib_device *device);

/* standin_ops.c */
void standin_wrap(struct standin *standin);
void standin_unwrap(struct standin *standin);
void standin_fail(struct standin *standin);

/* standin_drain.c */
void standin_drain_sq(struct ib_qp *qp);
void standin_drain_rq(struct ib_qp *qp);

/* standin_gsi.c */
int standin_add_qp1_sender(struct standin *standin);
int standin_send_for_qp1(struct ib_qp *sender, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad);
void standin_remove_qp1_sender(struct standin *standin);

#endif
