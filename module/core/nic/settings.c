// SPDX-License-Identifier: GPL-2.0
/* This file parses and prints a link's settings: "NAME [PARAMETER VALUE]..." or "none". */
#include "profile.h"

const struct rf_nic_param_info rf_nic_params[] = {
#define RF_NIC_PARAM(id, ...) \
	[RF_NIC_##id] = { __VA_ARGS__ },
#include "param_table.h"
};

/* Return: NULL if no profile has this name. */
const struct rf_nic_profile *rf_nic_profile_find(const char *name)
{
	int i;

	for (i = 0; i < RF_NIC_COUNT; i++)
		if (!strcasecmp(name, rf_nic_profiles[i].name))
			return &rf_nic_profiles[i];
	return NULL;
}

static bool parse_params(struct rf_scan *scan, struct rf_nic_settings *settings)
{
	const struct rf_word profile_word = scan->word;
	u32 given = 0, param;

	memcpy(settings->params, settings->profile->params, sizeof(settings->params));
	while (rf_scan_next(scan)) {
		scan->keyword = profile_word;
		if (!rf_scan_symbol(scan, RF_NAMES(rf_nic_params), &param))
			return false;
		if (given & BIT(param))
			return rf_scan_fail(scan, "is given twice");
		given |= BIT(param);
		scan->keyword = scan->word;
		if (!rf_syntax_parse(scan, &rf_nic_params[param].syntax, &settings->params[param]))
			return false;
	}
	return true;
}

/* Reads the rest of the line. A parameter that is not given gets the profile's default. */
bool rf_nic_settings_parse(struct rf_scan *scan, struct rf_nic_settings *settings)
{
	const char *names[RF_NIC_COUNT + 1] = { [RF_NIC_COUNT] = "none" };
	u32 index;

	for (index = 0; index < RF_NIC_COUNT; index++)
		names[index] = rf_nic_profiles[index].name;
	*settings = (struct rf_nic_settings){};
	if (!rf_scan_value(scan, "one of: "))
		return rf_fail_list(scan->error, RF_NAMES(names));
	if (!rf_scan_symbol(scan, RF_NAMES(names), &index))
		return false;
	if (index == RF_NIC_COUNT)
		return !rf_scan_next(scan) ||
		       rf_scan_fail(scan, "follows 'none', which has no parameters");
	settings->profile = &rf_nic_profiles[index];
	return parse_params(scan, settings);
}

/* Prints the name, and the parameters that differ from their defaults. */
void rf_nic_settings_print(struct rf_text *text, const struct rf_nic_settings *settings)
{
	int i;

	rf_text_word(text, "%s", settings->profile ? settings->profile->name : "none");
	for (i = 0; settings->profile && i < RF_NIC_PARAM_COUNT; i++) {
		if (settings->params[i] == settings->profile->params[i])
			continue;
		rf_text_word(text, "%s", rf_nic_params[i].name);
		rf_syntax_print(text, &rf_nic_params[i].syntax, settings->params[i]);
	}
}
