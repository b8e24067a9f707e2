// SPDX-License-Identifier: GPL-2.0
/* This file decides which back ends are in use, and passes each request to them. */
#include "backend/driver/driver.h"
#include "internal.h"

/*
 * The driver back end adds its counters to the QPs that earlier back ends have listed. With the
 * module, a QP that only the library lists gets no driver's counters, because the module has
 * either discarded that QP or will list it next time.
 */
const struct backend_ops *const backends_all[] = { &module_ops, &driver_ops, &library_ops, NULL };
static const struct backend_ops *const without_module[] = { &library_ops, &driver_ops, NULL };

static const struct backend_ops *const *backends(bool with_module)
{
	return with_module ? backends_all : without_module;
}

static bool host_is_enough;

/* If no job has the library either, we ask the module, and its error says what is missing. */
static bool module_is_wanted(void)
{
	if (module_is_writable())
		return true;
	if (host_is_enough && !module_is_readable())
		return false;
	return !library_has_jobs(false) && (module_is_readable() || !library_has_jobs(true));
}

/* Rules are listed whenever the module lets us. If it is not loaded it has none, which is fine. */
static bool module_rules_are_wanted(void)
{
	return module_is_loaded() && (module_is_wanted() || module_is_readable());
}

static const struct backend_ops *const *backends_for(enum module_use use)
{
	return backends(use == MODULE_REQUIRED || module_is_wanted());
}

bool backend_is_available(void)
{
	return module_is_writable() || !module_is_wanted();
}

bool backend_allow_host_alone(void)
{
	struct qp_list list = {};

	if (module_is_readable() || module_is_writable())
		return false;
	driver_list_ports(&list);
	host_is_enough = list.set_count;
	qps_free(&list);
	return true;
}

static size_t module_count_rules(void)
{
	struct rule_list list = {};

	module_ops.list_rules(&list);
	rules_free(&list);
	return list.count;
}

void backend_check_access(void)
{
	if (module_is_writable())
		module_count_rules();
}

struct qp_list qps_fetch(const char *filter)
{
	struct qp_list list = {};

	/* The ports come first, because their errors tell the module when to query the QPs. */
	driver_list_ports(&list);
	backends_call(backends_for(MODULE_OPTIONAL), list_qps, filter, &list);
	return list;
}

struct qp_list qps_of_rule(const struct rf_rule *rule)
{
	char filter[RF_LINE_MAX];

	rule_print_filter(filter, rule);
	return qps_fetch(filter);
}

void qps_reset(void)
{
	backends_call(backends_for(MODULE_OPTIONAL), reset_qps);
}

struct qp_losses qp_losses_fetch(void)
{
	struct qp_losses losses = {};

	backends_call(backends_for(MODULE_OPTIONAL), add_losses, &losses);
	return losses;
}

struct pfc_list pfc_fetch(const char *filter)
{
	struct rf_selection selection;
	struct pfc_list list = {};

	filter_parse(&selection, filter);
	backends_call(backends_for(MODULE_OPTIONAL), list_pfc, &selection, &list);
	pfc_sort(&list);
	return list;
}

struct rule_list rules_fetch(u32 first_id, u32 last_id)
{
	struct rule_list list = {};
	size_t kept = 0;

	/* All are fetched, because the ID under which a rule is listed can depend on the others. */
	backends_call(backends(module_rules_are_wanted()), list_rules, &list);
	array_for_each(rule, list.rules, list.count)
		if (rule->id >= first_id && rule->id <= last_id)
			list.rules[kept++] = *rule;
		else
			free(rule->text);
	list.count = kept;
	return list;
}

bool rules_delete(const struct rule_record *rule)
{
	bool in_module = rule->id < SHM_FIRST_ID && module_rules_are_wanted(), done = true;

	backends_call(backends(in_module), delete_rules, rule, &done);
	return done;
}

bool rules_flush(void)
{
	bool writable = module_is_writable(), done = true;

	backends_call(backends(writable), delete_rules, NULL, &done);
	/*
	 * If rules may be left in the module, this fails and says why. A user who has no job and
	 * cannot read the module has probably forgotten sudo.
	 */
	if (!writable && (module_is_readable() ? module_count_rules() : module_rules_are_wanted()))
		module_ops.delete_rules(NULL, &done);
	return done;
}

void jobs_keep(void)
{
	library_keep_jobs();
}

void links_for_each(enum module_use use, link_handler *handler, void *context)
{
	backends_call(backends_for(use), list_links, handler, context);
}

void limits_warn(void)
{
	backends_call(backends_for(MODULE_OPTIONAL), warn_of_limits);
}

void events_open(struct event_stream *stream, enum module_use use, event_handler *handler,
		 void *context)
{
	*stream = (struct event_stream){ -1, handler, context, .left = U64_MAX };
	if (use == MODULE_REQUIRED || module_is_wanted())
		module_open_events(stream);
}

void sampler_take(struct qp_sampler *sampler)
{
	u64 now = monotonic_ns();

	free(sampler->earlier_pfc.records);
	sampler->earlier_pfc = sampler->pfc;
	sampler->pfc = pfc_fetch(sampler->filter);
	pfc_drop_idle(&sampler->pfc);
	qps_free(&sampler->earlier);
	sampler->earlier = sampler->now;
	sampler->now = qps_fetch(sampler->filter);
	sampler->elapsed_ns = sampler->time ? now - sampler->time : 0;
	sampler->time = now;
}

struct link_search {
	const struct rf_selection *selection;
	bool found;
	struct rf_text names;
};

static void try_link(const struct link_record *link, void *context)
{
	struct link_search *search = context;

	if (link->in_line)
		return;
	search->found |= rf_selection_matches_link(search->selection, link->device, link->port);
	rf_text_word(&search->names, "%s", link->name);
}

/*
 * A misspelt link must not look like an idle one. A link that has been removed is accepted while
 * it has closed QPs. Only the module lists those, so without it every name is accepted.
 */
static void check_links(const struct rf_selection *selection, const char *filter)
{
	const struct rf_clause *link = rf_selection_find(selection, RF_SEL_LINK, false);
	char names[256];
	struct link_search search = { selection, false, rf_text_in(names, sizeof(names)) };
	struct rf_error error;
	struct qp_list closed;

	if (link)
		links_for_each(MODULE_OPTIONAL, try_link, &search);
	if (!link || search.found)
		return;
	closed = qps_fetch(filter);
	if (closed.with_module && !closed.count) {
		rf_fail(&error, selection->values[link->first].name.word,
			"there is no such link; the links are: %s", *names ? names : "none");
		die_at(STATUS_USAGE, filter, &error);
	}
	qps_free(&closed);
}

char *filter_from_words(int count, char **words)
{
	char *filter = join_words(count, words);
	struct rf_selection selection;

	filter_parse(&selection, filter);
	check_links(&selection, filter);
	return filter;
}
