// SPDX-License-Identifier: GPL-2.0
/* This file checks the selectors that choose a command's QPs. */
#include "backend.h"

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
	struct rf_error error;

	if (!rf_filter_parse(&selection, filter, strlen(filter), &error))
		die_at(STATUS_USAGE, filter, &error);
	check_links(&selection, filter);
	return filter;
}
