// SPDX-License-Identifier: GPL-2.0
/*
 * Which QPs a listing queries. A device fails an application's QP without telling the kernel, so
 * only a query shows it. But on most hardware each query is a firmware command. A listing
 * therefore queries the QPs that give reason to, and a few of the others in turn.
 */
#include "compat.h"
#include "qp_refresh.h"
#include "qp_state.h"

#define QUERIES_IN_TURN 32
/* These answer a query from memory, as every iWARP driver does. */
#define DRIVERS_WITH_FREE_QUERY (BIT(RDMA_DRIVER_IRDMA) | BIT(RDMA_DRIVER_HFI1) | \
				 BIT(RDMA_DRIVER_QIB))

/* These are the QPs whose last query is oldest, with the very oldest first. */
struct oldest {
	int count;
	struct {
		u64 id;
		u64 queried;
	} qps[QUERIES_IN_TURN];
};

static DEFINE_SPINLOCK(errors_lock);	/* It guards changes to the next two. */
static u64 driver_errors;
static u64 errors_changed;		/* Any QP may have failed before this time. */

/* @errors is a number that changes when a driver counts an error. The module cannot read those. */
void rf_qps_note_driver_errors(u64 errors)
{
	spin_lock(&errors_lock);
	if (errors != driver_errors)
		WRITE_ONCE(errors_changed, ktime_get_ns());
	driver_errors = errors;
	spin_unlock(&errors_lock);
}

static bool can_change_unseen(const struct rf_qp *qp)
{
	return qp->dev && qp->dev->real.query_qp && !READ_ONCE(qp->closing) &&
	       READ_ONCE(qp->info.state) != RDMAFAULT_STATE_ERR;
}

static bool needs_query(const struct rf_qp *qp)
{
	if (qp->info.transport == RDMAFAULT_TRANSPORT_IWARP ||
	    BIT_ULL(qp->dev->real.driver_id) & DRIVERS_WITH_FREE_QUERY)
		return true;
	/* Only its PSNs show whether a QP that rxe loops back has had traffic yet. */
	if (READ_ONCE(qp->info.no_wire) && !READ_ONCE(qp->used))
		return true;
	return READ_ONCE(qp->queried) <=
	       max(READ_ONCE(qp->may_fail_until), READ_ONCE(errors_changed));
}

static void keep_if_oldest(struct oldest *oldest, const struct rf_qp *qp)
{
	u64 queried = READ_ONCE(qp->queried);
	int i;

	if (oldest->count < QUERIES_IN_TURN)
		oldest->count++;
	else if (queried >= oldest->qps[QUERIES_IN_TURN - 1].queried)
		return;
	for (i = oldest->count - 1; i && oldest->qps[i - 1].queried > queried; i--)
		oldest->qps[i] = oldest->qps[i - 1];
	oldest->qps[i].id = qp->info.id;
	oldest->qps[i].queried = queried;
}

/* Updates the states of the QPs that @filter selects in any state, or of all if it is NULL. */
void rf_qps_refresh_states(const struct rf_selection *filter)
{
	struct oldest oldest = {};
	struct rf_qp *qp;
	int i;

	rf_for_each_qp_unlocked(qp) {
		if (!can_change_unseen(qp) ||
		    (filter && !rf_selection_matches_qp(filter, &qp->info)))
			continue;
		if (needs_query(qp))
			rf_qp_refresh_state(qp);
		else
			keep_if_oldest(&oldest, qp);
	}
	for (i = 0; i < oldest.count; i++) {
		qp = rf_qp_get_from(oldest.qps[i].id);
		if (!qp)
			continue;
		if (qp->info.id == oldest.qps[i].id)
			rf_qp_refresh_state(qp);
		rf_qp_put(qp);
	}
}
