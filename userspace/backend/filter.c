// SPDX-License-Identifier: GPL-2.0
/* The selectors that choose a command's QPs. */
#include "library.h"
#include "netlink.h"

struct link_search {
	const struct rf_selection *selection;
	bool found;
	struct rf_text names;
};

static void try_link(const struct message *message, void *context)
{
	struct link_search *search = context;
	char *name = message_link(message);

	search->found |= rf_selection_takes_link(search->selection,
						 message_string(message, RDMAFAULT_A_LINK),
						 message_number(message, RDMAFAULT_A_PORT));
	rf_text_word(&search->names, "%s", name);
	free(name);
}

/* A misspelt link must not pass for an idle one. One that has gone may have closed QPs. */
static void check_links(const struct rf_selection *selection, const char *filter)
{
	const struct rf_clause *link = rf_selection_find(selection, RF_SEL_LINK, false);
	char names[256];
	struct link_search search = { selection, false, rf_text_in(names, sizeof(names)) };
	struct rf_error error;
	struct qp_list closed;

	/* Only the module can tell a misspelt link from one that has gone. */
	if (!link || !module_is_wanted())
		return;
	netlink_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, try_link, &search);
	if (search.found)
		return;
	closed = qps_fetch(filter);
	if (!closed.count) {
		rf_fail(&error, selection->values[link->first].name.word,
			"there is no such link; the links are: %s", *names ? names : "none");
		die_at(STATUS_USAGE, filter, &error);
	}
	qps_free(&closed);
}

/* Return: them as one line, which the caller frees. */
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
