// SPDX-License-Identifier: GPL-2.0
/* The help and the shell completion of the rule grammar come from the tables of core/rule/. */
#include "rule.h"

#define HELP_COLUMN 28

enum section { TARGETS, SELECTORS, BOTH_PLANES, WIRE, VERBS, OPTIONS, TRIGGERS, SECTIONS };

static const char *const headings[SECTIONS] = {
	[TARGETS] = "Selectors that name a target (a rule needs one of them, or 'all')",
	[SELECTORS] = "Other selectors",
	[BOTH_PLANES] = "Actions at the wire or at verbs",
	[WIRE] = "Actions at the wire",
	[VERBS] = "Actions at verbs",
	[OPTIONS] = "Options of the actions",
	[TRIGGERS] = "Triggers (without one, every match fires)",
};

struct keyword {
	const char *name;	/* An action's name may be two words, such as "corrupt psn". */
	const char *usage;
	const char *help;
	const struct rf_syntax *syntax;
	enum section section;
	bool is_filter;
};

#define KEYWORD(row, ...) \
	((struct keyword){ (row)->name, (row)->usage, (row)->help, &(row)->syntax, __VA_ARGS__ })

/* Return: the keywords of all four tables. One with no name ends them. */
static const struct keyword *keywords(void)
{
	static struct keyword all[RF_SEL_COUNT + RF_ACT_COUNT + RF_OPT_COUNT + RF_TRIG_COUNT + 1];
	struct keyword *next = all;
	int i;

	for (i = 0; i < RF_SEL_COUNT; i++)
		*next++ = KEYWORD(&rf_selectors[i],
				  rf_selectors[i].traits & RF_TRAIT_TARGET ? TARGETS : SELECTORS,
				  rf_selectors[i].traits & RF_TRAIT_FILTER);
	for (i = 0; i < RF_ACT_COUNT; i++)
		*next++ = KEYWORD(&rf_actions[i],
				  !rf_actions[i].form[RDMAFAULT_PLANE_VERBS].types ? WIRE :
				  !rf_actions[i].form[RDMAFAULT_PLANE_WIRE].types ? VERBS :
				  BOTH_PLANES);
	for (i = 0; i < RF_OPT_COUNT; i++)
		*next++ = KEYWORD(&rf_options[i], OPTIONS);
	for (i = 0; i < RF_TRIG_COUNT; i++)
		*next++ = KEYWORD(&rf_trigger_info[i], TRIGGERS);
	return all;
}

#define for_each_keyword(each) \
	for (const struct keyword *(each) = keywords(); (each)->name; (each)++)

static void keyword_print_help(const struct keyword *keyword)
{
	struct rf_names values = rf_syntax_names(keyword->syntax);
	char help[RF_LINE_MAX];
	struct rf_text text = rf_text_in(help, sizeof(help));

	rf_text_add(&text, "%s", keyword->help);
	/* A usage in lower case, such as "tx|rx|both", lists the values itself. */
	if (values.count && isupper((u8)*keyword->usage)) {
		rf_text_add(&text, ": ");
		rf_names_list(&text, values);
	}
	help_print_row(keyword->usage ? temp_format("%s %s", keyword->name, keyword->usage) :
		       keyword->name, HELP_COLUMN, help);
}

void rule_print_help(void)
{
	enum section section;

	for (section = 0; section < SECTIONS; section++) {
		printf("\n%s:\n", headings[section]);
		for_each_keyword(keyword)
			if (keyword->section == section)
				keyword_print_help(keyword);
	}
}

void filter_print_help(void)
{
	puts("\nSelectors:");
	for_each_keyword(keyword)
		if (keyword->is_filter)
			keyword_print_help(keyword);
}

/* Return: whether @word starts the keyword, and another word must follow it. */
static bool keyword_is_unfinished(const struct keyword *keyword, const char *word)
{
	size_t len = strcspn(keyword->name, " ");

	return strlen(word) == len && !strncasecmp(keyword->name, word, len) &&
	       (keyword->name[len] || keyword->syntax->type != RF_SYNTAX_NONE);
}

static void complete(int count, char **words, bool filter_only)
{
	const char *unfinished = NULL;
	size_t i;

	/* A value may be spelled like a keyword, as in "opcode nak", so start at the first word. */
	for (; count; count--, words++) {
		bool starts = false;

		for_each_keyword(keyword)
			starts |= keyword_is_unfinished(keyword, *words);
		unfinished = !unfinished && starts ? *words : NULL;
	}
	if (!unfinished)
		puts(filter_only ? "all\nnot" : "all\nnot\nunsafe");
	for_each_keyword(keyword) {
		struct rf_names values = rf_syntax_names(keyword->syntax);
		const char *second = strchrnul(keyword->name, ' ');

		if (!unfinished && (keyword->is_filter || !filter_only))
			printf("%.*s\n", (int)(second - keyword->name), keyword->name);
		if (!unfinished || !keyword_is_unfinished(keyword, unfinished))
			continue;
		if (*second)
			puts(second + 1);
		for (i = 0; !*second && i < values.count; i++)
			puts(rf_name(values, i) ?: "");
	}
}

void rule_complete(int count, char **words)
{
	complete(count, words, false);
}

void filter_complete(int count, char **words)
{
	complete(count, words, true);
}
