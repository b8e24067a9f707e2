// SPDX-License-Identifier: GPL-2.0
#include "progress.h"

static bool is_recovering(const struct rf_progress *progress)
{
	int path;

	for (path = 0; path < RF_PATHS; path++)
		if (progress->paths[path].behind)
			return true;
	return false;
}

/* @since is 0 if nothing is outstanding. A wait that has begun keeps its start. */
void rf_progress_await(struct rf_progress *progress, enum rf_path path, u64 since)
{
	struct rf_path_state *state = &progress->paths[path];

	if (!since || !state->waiting_since)
		state->waiting_since = since;
}

static void catch_up(struct rf_progress *progress, struct rf_path_state *state, u32 steps, u64 now)
{
	if (state->waiting_since && state->waiting_since < now) {
		progress->longest_stall = max(progress->longest_stall, now - state->waiting_since);
		state->waiting_since = now;
	}
	if (!state->behind)
		return;
	state->behind -= min(steps, state->behind);
	state->behind_first -= min(steps, state->behind_first);
	if (!state->behind_first) {
		progress->survived_rule = state->first_rule;
		state->behind_first = state->behind;
		state->first_rule = progress->rule;
	}
	if (!is_recovering(progress))
		progress->longest_recovery =
			max(progress->longest_recovery,
			    rf_recovery_time(progress->last_fault, progress->rule_end, now));
}

/* The caller then says, with rf_progress_await(), whether more is outstanding. */
void rf_progress_advance(struct rf_progress *progress, enum rf_path path, u32 steps, u64 now)
{
	progress->first_step = progress->first_step ?: now;
	catch_up(progress, &progress->paths[path], steps, now);
	catch_up(progress, &progress->paths[RF_PATH_ANY], 1, now);
	rf_progress_await(progress, RF_PATH_ANY, 0);
}

/* A rule with "times" or "nth" ends with its last fault, whatever time it was given. */
static u64 end_of(const struct rf_fault *fault)
{
	const struct rf_triggers *triggers = &fault->rule->triggers;

	return triggers->value[RF_TRIG_TIMES] || triggers->value[RF_TRIG_NTH] ||
	       triggers->times_per_qp ? RF_NEVER : rf_trigger_end(triggers, fault->shared);
}

/* @steps is 0 for a fault that leaves the QP nothing to make up. */
void rf_progress_hit(struct rf_progress *progress, enum rf_path path, u32 steps,
		     const struct rf_fault *fault, u64 now)
{
	struct rf_path_state *state = &progress->paths[path];

	progress->last_fault = now;
	progress->rule_end = end_of(fault);
	progress->rule = fault->rule_id;
	if (!state->behind) {
		state->behind_first = steps;
		state->first_rule = fault->rule_id;
	}
	state->behind = max(state->behind, steps);
}

/* The QP begins a new connection. If the old one had not recovered, any traffic now counts. */
void rf_progress_restart(struct rf_progress *progress)
{
	u64 values[__RDMAFAULT_P_COUNT];

	rf_progress_summarise(progress, values);
	memset(progress->paths, 0, sizeof(progress->paths));
	progress->first_step = 0;
	if (values[RDMAFAULT_P_RECOVERING])
		progress->paths[RF_PATH_ANY] = (struct rf_path_state){
			values[RDMAFAULT_P_WAITING_SINCE], 1, 1, progress->rule
		};
}

void rf_progress_summarise(const struct rf_progress *progress, u64 values[__RDMAFAULT_P_COUNT])
{
	u64 oldest = 0;
	int path;

	for (path = 0; path < RF_PATHS; path++) {
		u64 since = progress->paths[path].waiting_since;

		if (since && (!oldest || since < oldest))
			oldest = since;
	}
	values[RDMAFAULT_P_WAITING_SINCE] = oldest;
	values[RDMAFAULT_P_CARRIED] = progress->carried;
	values[RDMAFAULT_P_FIRST_PROGRESS] = progress->first_step;
	values[RDMAFAULT_P_LONGEST_STALL] = progress->longest_stall;
	values[RDMAFAULT_P_LONGEST_RECOVERY] = progress->longest_recovery;
	values[RDMAFAULT_P_LAST_FAULT] = progress->last_fault;
	values[RDMAFAULT_P_RECOVERING] = is_recovering(progress);
	values[RDMAFAULT_P_RULE] = progress->rule;
	values[RDMAFAULT_P_RULE_END] = progress->rule_end;
	values[RDMAFAULT_P_SURVIVED_RULE] = progress->survived_rule;
}

/* A "set" only prepares for other rules. A post that fails is never outstanding. */
void rf_progress_hit_verb(struct rf_progress *progress, const struct rf_item *item,
			  u32 outstanding, const struct rf_fault *fault, u64 now)
{
	const struct rf_action_info *action = rf_rule_action(fault->rule);

	if (action->configures)
		return;
	if (!item->kinds || action->fails_call)
		rf_progress_hit(progress, RF_PATH_ANY, 1, fault, now);
	else if (item->dir == RDMAFAULT_DIR_TX)
		rf_progress_hit(progress, RF_PATH_SENDS, outstanding, fault, now);
	else
		rf_progress_hit(progress, RF_PATH_RECEIVES, 1, fault, now);
}

/* Call this for each successful completion. */
void rf_progress_complete(struct rf_progress *progress, enum rdmafault_dir dir, u32 outstanding,
			  u64 now)
{
	rf_progress_advance(progress, dir == RDMAFAULT_DIR_TX ? RF_PATH_SENDS : RF_PATH_RECEIVES, 1,
			    now);
	rf_progress_await(progress, RF_PATH_SENDS, outstanding ? now : 0);
	if (dir == RDMAFAULT_DIR_TX)
		catch_up(progress, &progress->paths[RF_PATH_HELD], 0, now);
}

/*
 * A held send is outstanding even if it is unsignalled, as most of UCX's are. Call this when one
 * has been @released to the device, and when it may have changed whether the QP is @holding any.
 */
void rf_progress_hold(struct rf_progress *progress, bool released, bool holding, u64 now)
{
	if (released || !holding)
		catch_up(progress, &progress->paths[RF_PATH_HELD], 0, now);
	rf_progress_await(progress, RF_PATH_HELD, holding ? now : 0);
}
