// SPDX-License-Identifier: GPL-2.0
/* This takes one link through the planes, and decides which trials can run there. */
#include <infiniband/verbs.h>

#include "backend/backend.h"
#include "check.h"

struct visit {
	struct survey *survey;
	json_object *link;
	struct setting setting;
	char *blocked;		/* why the rest of the plane is not tried, or NULL */
};

bool trial_is_chosen(const regex_t *only, const struct trial *trial, enum plane plane)
{
	return !only ||
	       !regexec(only, temp_format("%s %s", plane_names[plane], trial_name(trial)), 0, NULL,
			0);
}

/* A chosen trial brings with it the trials that it is judged against. */
static bool is_needed(const regex_t *only, const struct trial *trial, enum plane plane)
{
	if (trial_is_chosen(only, trial, plane) || (trial->is_control && plane == PLANE_DEVICE))
		return true;
	for (enum plane other_plane = 0; other_plane < PLANES; other_plane++)
		for_each_trial(other, other_plane)
			if (((trial->is_control && other_plane == plane) ||
			     (trial->is_baseline && other->outlasts_baseline)) &&
			    trial_is_chosen(only, other, other_plane))
				return true;
	return false;
}

struct wire_search {
	const char *link;
	char *no_wire;
};

static void note_no_wire(const struct link_record *link, void *context)
{
	struct wire_search *search = context;

	if (!link->in_line && !strcmp(link->name, search->link) && link->no_wire)
		search->no_wire = checked(strdup(link->no_wire));
}

/* This also chooses the far end. Return: why the plane cannot be tried, which the caller frees. */
static char *enter_plane(struct visit *visit, enum plane plane)
{
	struct setting *setting = &visit->setting;
	struct wire_search search = { setting->near.link->name };

	setting->plane = plane;
	setting->far = setting->near;
	if (plane == PLANE_DEVICE || plane == PLANE_LIBRARY)
		return NULL;
	if (!module_is_loaded())
		return format_string("the module is not loaded");
	if (!module_is_writable())
		return format_string("the module takes rules only from root, and none under lockdown");
	if (plane == PLANE_MODULE)
		return NULL;
	links_for_each(MODULE_REQUIRED, note_no_wire, &search);
	if (search.no_wire || setting->peer)
		return search.no_wire;
	setting->far = place_for_peer(&visit->survey->links, &setting->near,
				      setting->near.link->device);
	return setting->far.link ? NULL :
	       format_string("rxe loops packets back inside a device, so this needs a second link, or --peer");
}

static void record(struct visit *visit, const struct trial *trial,
		   const struct judgement *judgement, const struct outcome *outcome)
{
	json_object *object = report_add_trial(visit->link, trial, visit->setting.plane, judgement,
					       outcome);

	visit->survey->counts[judgement->verdict]++;
	if (!json_output)
		text_print_trial(object);
}

static void skip(struct visit *visit, const struct trial *trial, const char *reason)
{
	struct judgement judgement = { NOT_TRIED };

	snprintf(judgement.detail, sizeof(judgement.detail), "%s", reason);
	record(visit, trial, &judgement, NULL);
}

/* The rest of a plane is tried only if its control trial works. */
static void conclude_control(struct visit *visit, struct judgement *judgement,
			     const struct outcome *outcome)
{
	const struct setting *setting = &visit->setting;

	if (setting->plane == PLANE_DEVICE) {
		report_add_libraries(visit->survey->report, visit->link, &outcome->near);
		visit->survey->refused |= judgement->verdict == NOT_TRIED;
	}
	/* Two links of one machine need not lead to each other. */
	if (setting->plane == PLANE_WIRE && !setting->peer && judgement->verdict == FAILS &&
	    outcome->near.error && !outcome->near.completions[REQ_SEND].position)
		*judgement = (struct judgement){ NOT_TRIED,
			"this machine's closest other link cannot be reached; use --peer" };
	if (judgement->verdict != WORKS)
		visit->blocked = checked(strdup(judgement->verdict == FAILS ?
						"the trial with no fault failed" :
						judgement->detail));
}

static void try(struct visit *visit, const struct trial *trial)
{
	struct setting *setting = &visit->setting;
	const char *reason = visit->blocked ?: trial_why_not(trial, setting->plane, &setting->near);
	struct judgement judgement;
	struct outcome outcome;

	if (!reason && trial->outlasts_baseline && !setting->baseline_ns)
		reason = "the device gave no status 12 to compare with";
	if (reason) {
		skip(visit, trial, reason);
		return;
	}
	trial_execute(trial, setting, &outcome);
	judgement = judge(trial, setting, &outcome);
	if (trial->is_control)
		conclude_control(visit, &judgement, &outcome);
	if (trial->is_baseline &&
	    outcome.near.completions[REQ_SEND].status == IBV_WC_RETRY_EXC_ERR) {
		setting->baseline_ns = result_time_ns(&outcome.near);
		report_add_baseline(visit->link, &outcome);
	}
	record(visit, trial, &judgement, &outcome);
}

/* @near has no GID if its link is unusable. */
void survey_link(struct survey *survey, const struct place *near)
{
	struct visit visit = {
		survey, report_add_link(survey->report, near),
		{ .near = *near, .peer = survey->peer, .wait_ns = survey->wait_ns,
		  .without_faults = survey->without_faults },
	};
	enum plane plane;

	if (!json_output)
		text_print_link(visit.link);
	for (plane = 0; !near->link->unusable && plane < PLANES; plane++) {
		visit.blocked = enter_plane(&visit, plane);
		for_each_trial(trial, plane)
			if (is_needed(survey->only, trial, plane))
				try(&visit, trial);
		if (!json_output)
			text_print_untried(visit.link, plane);
		if (plane == PLANE_DEVICE && visit.blocked) {
			json_add_string(visit.link, "reason", visit.blocked);
			free(visit.blocked);
			return;
		}
		free(visit.blocked);
	}
}
