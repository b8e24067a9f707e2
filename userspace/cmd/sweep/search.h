/* SPDX-License-Identifier: GPL-2.0 */
/* A search keeps this state. All of it follows from the results, so it is not in the journal. */
#ifndef RF_CMD_SWEEP_SEARCH_H
#define RF_CMD_SWEEP_SEARCH_H

#include "sweep.h"

struct position {
	json_object *run;
	const char *fault;	/* This is its last rule, without the trigger. */
	u32 rank;
	bool was_tried;
	bool is_done;
};

struct queue {
	struct position *list;
	size_t count;
	size_t tried;
	json_object *index;	/* This maps a run's "rule" to its place in @list. */
	json_object *pairs;	/* This maps a second fault to the sites of its first faults. */
};

struct finding {
	json_object *result;	/* This is the one that is replayed and reported. */
	json_object *rules;	/* Its keys are all the rules that have caused this problem. */
	json_object *clearer;	/* This replay is reported instead, unless it is NULL. */
	u32 positions;		/* This many of them have been replayed. */
	u32 replays_left;
	bool confirmed;
	bool is_race;		/* The first replay passed. */
};

struct findings {
	struct finding *list;
	size_t count;
	json_object *without_fault;	/* Its keys are the titles that control runs had. */
};

void queue_init(struct queue *queue, const struct sweep *sweep, json_object *plan);
void queue_update(struct queue *queue, json_object *result, bool try_again);
json_object *queue_next(const struct queue *queue);

void findings_update(struct findings *findings, json_object *result);
struct finding *findings_next_to_replay(const struct findings *findings);
bool findings_is_confirmed(const struct findings *findings, const char *title);
json_object *findings_json(const struct findings *findings, const struct sweep *sweep);

#endif
