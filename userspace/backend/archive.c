// SPDX-License-Identifier: GPL-2.0
#include "backend.h"

/* The QPs are listed again when newly closed QPs fill 1/ROOM_SHARE of the room for them. */
#define ROOM_SHARE 8

static size_t closed_in_module(const struct qp_list *list)
{
	size_t count = 0;

	for_each_qp(qp, list)
		count += qp->closed && qp_is_from_module(qp);
	return count;
}

void archive_begin(struct qp_archive *archive)
{
	qps_ignore_resets = true;
	*archive = (struct qp_archive){ qps_fetch(NULL) };
	archive->losses = qp_losses_fetch();
	archive->closed_listed = closed_in_module(&archive->before);
}

/* Afterwards @qp has nothing left to free. */
static void move_to(struct qp_list *list, struct qp_record *qp)
{
	*array_append(list->qps, list->count) = *qp;
	*qp = (struct qp_record){ .id = qp->id };
}

static bool should_save(const struct qp_archive *archive, const struct qp_record *qp,
			const struct qp_list *own)
{
	return qps_find(&archive->saved, qp->id) ||
	       (qps_find(own, qp->id) && !qps_find(&archive->before, qp->id)) ||
	       qp_since(qp, &archive->before).counters.value[RDMAFAULT_C_INJECTED];
}

static void save(struct qp_archive *archive)
{
	struct qp_list now = qps_fetch(NULL), own = qps_fetch(own_tree_selector()), saved = {};
	bool *duplicate = checked(calloc(now.count + 1, sizeof(bool)));
	struct qp_losses losses = qp_losses_fetch();
	size_t i;

	/* The oldest QPs are discarded first, so none is lost until all listed ones are gone. */
	archive->incomplete |=
		losses.discarded - archive->losses.discarded > archive->closed_listed ||
		losses.made_in_library > archive->losses.made_in_library + losses.room_in_library;
	archive->losses = losses;
	archive->closed_listed = closed_in_module(&now);

	for_each_qp(qp, &archive->saved) {
		/* Once the module discards a QP, the library lists it under another ID. */
		const struct qp_record *alone = qps_find(&now, qp->library_id);

		if (qps_find(&now, qp->id) || !qp->closed)
			continue;
		if (alone)
			duplicate[alone - now.qps] = true;
		move_to(&saved, qp);
	}
	for (i = 0; i < now.count; i++)
		if (!duplicate[i] && should_save(archive, &now.qps[i], &own))
			move_to(&saved, &now.qps[i]);
	if (saved.count)
		qsort(saved.qps, saved.count, sizeof(*saved.qps), qp_compare_ids);
	qps_free(&archive->saved);
	archive->saved = saved;
	qps_free(&now);
	qps_free(&own);
	free(duplicate);
}

void archive_poll(void *context)
{
	struct qp_archive *archive = context;
	const struct qp_losses *last = &archive->losses;
	struct qp_losses losses;

	/* If no back end is left to read from, we still wait for the command. */
	if (!backend_is_available())
		return;
	losses = qp_losses_fetch();
	/* A reset lowers the count of closed QPs. The difference then wraps, and we save too. */
	if (losses.closed - last->closed > losses.room_for_closed / ROOM_SHARE ||
	    losses.made_in_library > last->made_in_library + losses.room_in_library / ROOM_SHARE)
		save(archive);
}

struct qp_list archive_finish(struct qp_archive *archive)
{
	struct qp_list list;
	size_t i;

	save(archive);
	list = (struct qp_list){
		checked(calloc(archive->saved.count + 1, sizeof(*list.qps))), archive->saved.count
	};
	for (i = 0; i < list.count; i++)
		list.qps[i] = qp_since(&archive->saved.qps[i], &archive->before);
	return list;
}
