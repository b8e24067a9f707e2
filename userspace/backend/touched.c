// SPDX-License-Identifier: GPL-2.0
#include "library.h"
#include "control.h"
#include "touched.h"

/* The QPs are listed when this share of the room for closed ones has been filled anew. */
#define ROOM_SHARE 8

static size_t closed_in_module(const struct qp_list *list)
{
	size_t count = 0, i;

	for (i = 0; i < list->count; i++)
		count += list->qps[i].closed && qp_is_modules(&list->qps[i]);
	return count;
}

void touched_begin(struct touched *touched, const char *own_processes)
{
	qps_ignore_resets = true;
	*touched = (struct touched){ own_processes, qps_fetch(NULL) };
	touched->losses = qp_losses_fetch();
	touched->closed_listed = closed_in_module(&touched->before);
}

/* Leaves @qp with nothing to free. */
static void move_to(struct qp_list *list, struct qp_record *qp)
{
	list->qps = grown(list->qps, list->count, sizeof(*qp));
	list->qps[list->count++] = *qp;
	*qp = (struct qp_record){ .id = qp->id };
}

static bool is_touched(const struct touched *touched, const struct qp_record *qp,
		       const struct qp_list *own)
{
	return qps_find(&touched->saved, qp->id) ||
	       (qps_find(own, qp->id) && !qps_find(&touched->before, qp->id)) ||
	       qp_since(qp, &touched->before).counters.value[RDMAFAULT_C_INJECTED];
}

static void save(struct touched *touched)
{
	struct qp_list now = qps_fetch(NULL), own = qps_fetch(touched->own_processes), saved = {};
	bool *duplicate = checked(calloc(now.count + 1, sizeof(bool)));
	struct qp_losses losses = qp_losses_fetch();
	size_t i;

	/* The oldest are discarded first, and those had been listed. */
	touched->incomplete |=
		losses.discarded - touched->losses.discarded > touched->closed_listed ||
		losses.made_in_library > touched->losses.made_in_library + SHM_QPS;
	touched->losses = losses;
	touched->closed_listed = closed_in_module(&now);

	for (i = 0; i < touched->saved.count; i++) {
		struct qp_record *qp = &touched->saved.qps[i];
		/* The library's record stands alone once the module has discarded its own. */
		const struct qp_record *alone = qps_find(&now, qp->library_id);

		if (qps_find(&now, qp->id) || !qp->closed)
			continue;
		if (alone)
			duplicate[alone - now.qps] = true;
		move_to(&saved, qp);
	}
	for (i = 0; i < now.count; i++)
		if (!duplicate[i] && is_touched(touched, &now.qps[i], &own))
			move_to(&saved, &now.qps[i]);
	if (saved.count)
		qsort(saved.qps, saved.count, sizeof(*saved.qps), qp_compare_ids);
	qps_free(&touched->saved);
	touched->saved = saved;
	qps_free(&now);
	qps_free(&own);
	free(duplicate);
}

void touched_keep_up(void *context)
{
	struct touched *touched = context;
	const struct qp_losses *last = &touched->losses;
	struct qp_losses losses;

	/* Nothing is left to read from. That is no reason to stop waiting for the command. */
	if (module_is_wanted() && !module_is_ours())
		return;
	losses = qp_losses_fetch();
	/* A reset lowers the count of the closed. */
	if (losses.closed - last->closed > losses.room_for_closed / ROOM_SHARE ||
	    losses.made_in_library > last->made_in_library + SHM_QPS / ROOM_SHARE)
		save(touched);
}

struct qp_list touched_finish(struct touched *touched)
{
	struct qp_list list;
	size_t i;

	save(touched);
	list = (struct qp_list){
		checked(calloc(touched->saved.count + 1, sizeof(*list.qps))), touched->saved.count
	};
	for (i = 0; i < list.count; i++)
		list.qps[i] = qp_since(&touched->saved.qps[i], &touched->before);
	return list;
}

void touched_free(struct touched *touched)
{
	qps_free(&touched->before);
	qps_free(&touched->saved);
}
