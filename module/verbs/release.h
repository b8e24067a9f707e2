/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_RELEASE_H
#define RF_VERBS_RELEASE_H

#include <linux/hrtimer.h>

#include "common/qp.h"
#include "core/verbs/vqp.h"

/**
 * struct rf_releaser - carries out the engine's steps for one QP or SRQ
 * @vqp: This is the engine's state.
 * @lock: It guards @vqp, and the fields from @tick_due on. It is taken with interrupts off.
 * @qp: It is NULL for an SRQ.
 * @srq: It is NULL for a QP.
 * @mutex: It is held around all steps, which keeps the ones that sleep in order.
 * @posting: It is held around each post, outside @lock. A caller that cannot sleep takes only
 *	this lock to post held requests.
 * @timer: It queues @work when the next step is due.
 * @work: It runs the steps.
 * @datagram_node: This links the releasers whose requests may point to an AH.
 * @completing_node: This links the releasers whose soft CQs hold completions.
 * @tick_due: The rules that fire at a time are tried then.
 * @notified_at: The CQs were last notified about then.
 * @has_timers: Such a rule is bound, or has been.
 * @paused: The driver is resetting or destroying the object, so no step may run.
 * @stopped: The module has let go of the object.
 * @counted: It is counted in rf_intercepted_qps or rf_holding_srqs.
 * @completing: @completing_node is on its list.
 * @pins_module: It holds a reference to the module, because only our poll can report those.
 */
struct rf_releaser {
	struct rf_vqp *vqp;
	spinlock_t *lock;		/* It is the QP's rule list lock, or rf_call_lock. */
	struct rf_qp *qp;
	struct ib_srq *srq;
	struct mutex mutex;		/* It is the outermost of the three. */
	spinlock_t posting;		/* It is taken with interrupts off. */
	struct hrtimer timer;
	struct work_struct work;
	struct list_head datagram_node;
	struct list_head completing_node;

	u64 tick_due;
	u64 notified_at;
	bool has_timers;
	bool paused;
	bool stopped;
	bool counted;
	bool completing;
	bool pins_module;
};

/* While these are zero, posts and polls can skip the look-up. The first needs count_verbs=0. */
extern atomic_t rf_intercepted_qps, rf_holding_srqs;

/* Return: whether it is part of one of those counts. The caller needs no lock. */
static inline bool rf_releaser_is_counted(const struct rf_releaser *releaser)
{
	/* This pairs with update_count(): all that was held has been posted. */
	return smp_load_acquire(&releaser->counted);
}

void rf_releaser_init(struct rf_releaser *releaser, struct rf_vqp *vqp, spinlock_t *lock,
		      struct rf_qp *qp, struct ib_srq *srq);
void rf_releaser_arm(struct rf_releaser *releaser);
void rf_releasers_flush_ah(const struct ib_ah *ah);

/* These sleep, and do nothing if @releaser is NULL. */
void rf_releaser_flush(struct rf_releaser *releaser);
void rf_releaser_flush_mr(struct rf_releaser *releaser, const struct ib_mr *mr);
void rf_releaser_pause(struct rf_releaser *releaser);
void rf_releaser_resume(struct rf_releaser *releaser, enum rf_held_policy policy);
void rf_releaser_stop(struct rf_releaser *releaser, enum rf_held_policy policy);

#endif
