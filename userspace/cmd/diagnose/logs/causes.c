// SPDX-License-Identifier: GPL-2.0
/*
 * This file tells first errors from their effects. It takes the errors that are the most direct
 * evidence first. When an error has its cause, its host counts as failed, and so the errors towards
 * that host have the same cause.
 */
#include "relations.h"

/* These bound the work for each tally. A log with more has no single first error anyway. */
#define ROOTS_MAX 64
#define CENTRES_MAX 16

static bool add_failure(struct name *name, struct tally *tally)
{
	struct node *node = name->node;

	if (node->failure_count == FAILURES_MAX)
		return false;
	for (size_t i = 0; i < node->failure_count; i++)
		if (node->failures[i]->cause == tally->cause)
			return false;
	node->failures[node->failure_count++] = tally;
	return true;
}

static void set_cause(struct tally *tally, struct tally *cause)
{
	tally->cause = cause->cause ?: cause;
	tally->cause->has_effects |= tally->cause != tally;
	if (KEY(tally)->kind == RECORD_CLOSED)
		tally->cause->closings += tally->count;
}

/* @name has failed by the cause of @tally. A ring may be long, so this does not recurse. */
static void spread(struct name *name, struct tally *tally)
{
	struct tally **queue = NULL, *effect;
	size_t count = 0, next = 0;

	while (name) {
		effect = add_failure(name, tally) ? name->node->incoming : NULL;
		for (; effect; effect = effect->next_to) {
			if (effect->cause || !can_follow_peer(effect) ||
			    !is_related(tally, effect, SKEW_NS))
				continue;
			set_cause(effect, tally);
			effect->probable = tally->probable;
			*array_append(queue, count) = effect;
		}
		tally = next < count ? queue[next++] : NULL;
		name = tally ? tally->from : NULL;
	}
	free(queue);
}

static void make_root(struct analysis *analysis, struct tally *tally)
{
	tally->cause = tally;
	tally->turn = analysis->turns++;
	if (analysis->root_count < ROOTS_MAX)
		*array_append(analysis->roots, analysis->root_count) = tally;
}

static void settle(struct analysis *analysis, struct tally *tally, struct tally *cause)
{
	if (cause && !cause->cause)
		make_root(analysis, cause);
	if (cause)
		set_cause(tally, cause);
	else
		make_root(analysis, tally);
	spread(tally->from, tally);
}

static void settle_direct_errors(struct analysis *analysis)
{
	for_each_tally(tally, analysis)
		if (is_event(tally, EVENT_DEVICE_FATAL))
			settle(analysis, tally, NULL);
	for_each_tally(tally, analysis) {
		struct tally *own = own_failure(tally);

		if (own && !is_event(own, EVENT_DEVICE_FATAL) &&
		    !(is_timeout(own) && came_before(own, tally)))
			own = NULL;
		if (!tally->cause && is_local(tally) && !timed_out_before(tally->from, tally) &&
		    KEY(tally)->kind != RECORD_VERB)
			settle(analysis, tally, own);
	}
	for_each_tally(tally, analysis)
		if (!tally->cause && KEY(tally)->kind == RECORD_VERB &&
		    !timed_out_before(tally->from, tally))
			settle(analysis, tally, own_failure(tally));
	for_each_tally(tally, analysis)
		if (!tally->cause && is_refusal(tally) && !is_status(tally, WC_LOC_ACCESS_ERR) &&
		    !timed_out_before(tally->to, tally) && !timed_out_before(tally->from, tally) &&
		    !may_follow_timeouts(analysis, tally)) {
			struct tally *cause = probable_cause(analysis, tally);

			if (!cause) {
				make_root(analysis, tally);
				continue;
			}
			settle(analysis, tally, cause);
			/* The echo tells who the peer was, which the kernel's own line does not. */
			if (!cause->to && cause->from != tally->from)
				cause->to = tally->from;
		}
	/* A responder that refuses a request fails too, and both ends may refuse each other. */
	for_each_tally(tally, analysis) {
		if (tally->cause != tally || !is_refusal(tally))
			continue;
		spread(tally->from, tally);
		spread(tally->to, tally);
	}
}

static bool is_open_timeout(const struct tally *tally)
{
	return is_timeout(tally) && !tally->cause;
}

/* Return: the first timeout without a cause that is not of @except, or NULL. */
static struct tally *earliest_timeout(const struct analysis *analysis, const struct name *except)
{
	struct tally *first = NULL;

	for_each_tally(tally, analysis)
		if (is_open_timeout(tally) && tally->from != except &&
		    (!first || is_later(first->first.stamp, tally->first.stamp)))
			first = tally;
	return first;
}

/* A victim times out towards several addresses too, if their hosts have failed before. */
static struct tally *cause_of_all(const struct analysis *analysis, struct tally **tallies,
				  size_t count)
{
	struct tally *cause = NULL;

	array_for_each(tally, tallies, count) {
		cause = probable_cause(analysis, *tally);
		if (!cause)
			break;
	}
	return cause;
}

static void note_silent(struct analysis *analysis, struct name *centre)
{
	struct node *node = centre->node;

	node->silent_since = node->degree.first;
	array_for_each(other, analysis->silent, analysis->silent_count) {
		bool together = !is_later(node->silent_since, (*other)->silent_since) &&
				!is_later((*other)->silent_since, node->silent_since);

		node->also_silent += together;
		(*other)->also_silent += together;
	}
	*array_append(analysis->silent, analysis->silent_count) = node;
}

static void settle_centre(struct analysis *analysis, struct name *centre)
{
	struct tally **members = NULL, *cause = NULL;
	size_t count = 0;

	array_for_each(each, analysis->timeouts, analysis->timeout_count)
		if (!(*each)->cause && ((*each)->from == centre || (*each)->to == centre))
			*array_append(members, count) = *each;
	if (!members)
		return;
	array_for_each(member, members, count)
		cause = cause ?: port_change_at(centre, *member);
	if (!cause && centre->is_address && (*members)->to == centre)
		cause = cause_behind_address(analysis, *members);
	if (!cause && !centre->node->degree.in)
		cause = cause_of_all(analysis, members, count);
	if (cause && !cause->cause)
		make_root(analysis, cause);
	if (!cause && !centre->node->degree.out)
		note_silent(analysis, centre);
	array_for_each(member, members, count) {
		(*member)->centre = centre;
		(*member)->probable = cause && cause->from != centre;
		if (cause)
			set_cause(*member, cause);
		else
			make_root(analysis, *member);
	}
	spread(centre, *members);
	array_for_each(member, members, count)
		spread((*member)->from, *member);
	free(members);
}

static struct tally *cause_of_lone_timeout(struct analysis *analysis, struct tally *tally)
{
	struct tally *cause = port_change_of(tally), *own = own_failure(tally);

	if (cause || (own && (!tally->to || !is_timeout(own))))
		return cause ?: own;
	own = tally->from->node->outage;
	if (own && is_related(own, tally, 0))
		return own;
	cause = probable_cause(analysis, tally) ?: only_link_down(analysis, tally);
	tally->probable = cause && cause->from != tally->from;
	return cause ?: earlier_root(analysis, tally);
}

static void settle_timeouts(struct analysis *analysis)
{
	struct tally *start;
	struct name *centre;

	for (int i = 0; i < CENTRES_MAX && (centre = timeouts_find_centre(analysis)); i++)
		settle_centre(analysis, centre);
	for_each_tally(tally, analysis) {
		struct tally *cause = NULL;

		if (is_open_timeout(tally))
			cause = cause_of_lone_timeout(analysis, tally);
		if (cause)
			settle(analysis, tally, cause);
	}
	start = earliest_timeout(analysis, NULL);
	for_each_tally(tally, analysis)
		if (is_open_timeout(tally) && !is_later(tally->first.stamp, start->first.stamp))
			make_root(analysis, tally);
	for_each_tally(tally, analysis)
		if (is_timeout(tally) && tally->cause == tally)
			spread(tally->from, tally);
	for_each_tally(tally, analysis)
		if (is_open_timeout(tally))
			settle(analysis, tally, cause_of_lone_timeout(analysis, tally));
}

/* The errors that remain get their causes in this order, because the later ones say less. */
enum stage { STAGE_OUTAGES, STAGE_ERRORS, STAGE_FLUSHES, STAGE_CLOSINGS, STAGES };

static enum stage stage_of(const struct tally *tally)
{
	if (KEY(tally)->kind == RECORD_CLOSED)
		return STAGE_CLOSINGS;
	if (KEY(tally)->kind == RECORD_OUTAGE)
		return STAGE_OUTAGES;
	return is_status(tally, WC_WR_FLUSH_ERR) ? STAGE_FLUSHES : STAGE_ERRORS;
}

static void settle_rest(struct analysis *analysis, enum stage stage)
{
	for_each_tally(tally, analysis) {
		struct tally *cause, *root;

		if (tally->cause || stage_of(tally) != stage || is_port_change(tally))
			continue;
		cause = own_failure(tally) ?: probable_cause(analysis, tally);
		if (!cause && KEY(tally)->kind != RECORD_EVENT)
			cause = port_change_of(tally);
		if (!cause && may_follow_timeouts(analysis, tally))
			cause = earlier_root(analysis, tally);
		/* Errors of one kind are one finding, and not each other's effects. */
		root = cause && cause->cause ? cause->cause : cause;
		if (root && KEY(root)->kind == KEY(tally)->kind &&
		    KEY(root)->code == KEY(tally)->code)
			cause = NULL;
		if (cause || KEY(tally)->kind != RECORD_CLOSED)
			settle(analysis, tally, cause);
	}
}

/* Afterwards, a tally without a cause is no finding. */
void causes_find(struct analysis *analysis)
{
	struct tally *first_timeout = earliest_timeout(analysis, NULL);

	analysis->second_timeout = first_timeout ? earliest_timeout(analysis, first_timeout->from) :
						   NULL;
	timeouts_guess_owner(analysis);
	for_each_tally(tally, analysis) {
		if (KEY(tally)->kind == RECORD_LINK_DOWN && !(KEY(tally)->flags & RECORD_ROUTINE) &&
		    analysis->link_count < ROOTS_MAX)
			*array_append(analysis->links, analysis->link_count) = tally;
		if (KEY(tally)->kind == RECORD_OUTAGE)
			tally->from->node->outage = tally;
	}
	settle_direct_errors(analysis);
	settle_timeouts(analysis);
	for (enum stage stage = 0; stage < STAGES; stage++)
		settle_rest(analysis, stage);
	for_each_tally(tally, analysis)
		if (!tally->cause && KEY(tally)->kind == RECORD_LINK_DOWN &&
		    !(KEY(tally)->flags & RECORD_ROUTINE))
			make_root(analysis, tally);
	for_each_tally(tally, analysis)
		if (tally->cause && tally->cause != tally && !tally->probable)
			tally->cause->has_sure_effects = true;
}
