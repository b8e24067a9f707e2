// SPDX-License-Identifier: GPL-2.0
/*
 * This file decides which position a search tries next. The lowest rank goes first. A position's
 * rank is that of its fault plus that of its occurrence, so the first call of each site comes
 * before any later call.
 */
#include "search.h"

/* These are the first, the last, the second, and three seeded calls. */
#define OCCURRENCES 6
/* The positions of the user's own rules are all tried, up to this many for each rule. */
#define OWN_OCCURRENCES 2000
/* Each second fault is paired with first faults at this many sites. */
#define PAIRS_MAX 4
/* This moves a position behind all those that may still show something new. */
#define LATER 10000

static void add(struct queue *queue, json_object *first, json_object *rule, u64 nth, u32 rank)
{
	const char *text = temp_format("%s nth %llu", string_member(rule, "rule"), nth);
	json_object *run = run_new(first ? string_member(first, "rule") : text);

	if (first) {
		json_append_string(member(run, "rules"), text);
		json_add_string(run, "rule",
				temp_format("%s; %s", string_member(first, "rule"), text));
	}
	json_add_string(run, "site", string_member(rule, "site"));
	json_add_string(run, "module", string_member(rule, "module"));
	json_add_number(queue->index, string_member(run, "rule"), queue->count);
	*array_append(queue->list, queue->count) = (struct position){
		.run = run,
		.fault = string_member(rule, "rule"),
		.rank = rank,
	};
}

void queue_init(struct queue *queue, const struct sweep *sweep, json_object *plan)
{
	u64 limit = sweep->rule_count ? OWN_OCCURRENCES : OCCURRENCES, index, nth;

	*queue = (struct queue){
		.index = checked(json_object_new_object()),
		.pairs = checked(json_object_new_object()),
	};
	for_each_element(rule, i, member(plan, "rules")) {
		u64 chained = number_member(rule, "chained"), rank = number_member(rule, "rank");

		if (chained)
			add(queue, NULL, rule, chained, rank);
		for (index = 0; index < min(limit, number_member(rule, "positions")); index++) {
			nth = plan_occurrence(plan, rule, index);
			if (nth != chained)
				add(queue, NULL, rule, nth, rank + 2 * index);
		}
	}
}

/* Sites that only a recovery reaches come first, because nothing else tests them. */
static void add_pairs(struct queue *queue, json_object *first)
{
	for_each_element(rule, i, member(first, "second_faults")) {
		const char *text = string_member(rule, "rule");
		json_object *sites = member(queue->pairs, text) ?:
				     json_add_object(queue->pairs, text);
		const char *site = string_member(first, "site") ?: string_member(first, "rule");
		u32 paired = json_object_object_length(sites);

		if (paired == PAIRS_MAX || member(sites, site))
			continue;
		json_add_bool(sites, site, true);
		add(queue, first, rule, number_member(rule, "nth"),
		    number_member(rule, "rank") + 3 * paired + 2 * !is_true(rule, "is_new"));
	}
}

/* With @try_again, the position stays in the queue. @result must outlive the queue. */
void queue_update(struct queue *queue, json_object *result, bool try_again)
{
	json_object *index = member(queue->index, string_member(result, "rule"));
	struct position *tried;

	if (!index)
		return;
	tried = &queue->list[json_object_get_uint64(index)];
	queue->tried += !tried->was_tried;
	tried->is_done = tried->was_tried || !try_again;
	tried->was_tried = true;
	tried->rank += LATER;
	/* The same fault at the same site will probably find the same bug, and cost a reboot. */
	if (member(result, "title"))
		array_for_each(other, queue->list, queue->count)
			other->rank += strcmp(other->fault, tried->fault) ? 0 : LATER;
	else if (member(result, "second_faults"))
		add_pairs(queue, result);
}

/* Return: a run, or NULL if none is left. */
json_object *queue_next(const struct queue *queue)
{
	const struct position *best = NULL;

	array_for_each(position, queue->list, queue->count)
		if (!position->is_done && (!best || position->rank < best->rank))
			best = position;
	return best ? best->run : NULL;
}
