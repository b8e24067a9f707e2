// SPDX-License-Identifier: GPL-2.0
#include "profile.h"

#define HELP_COLUMN 33

const struct rf_nic_profile *profile_from_argument(const char *option, const char *name)
{
	char names[128];
	struct rf_text text = rf_text_in(names, sizeof(names));

	if (rf_nic_profile_find(name) || !strcasecmp(name, "none"))
		return rf_nic_profile_find(name);
	rf_names_list(&text, RF_NAMES(rf_nic_profiles));
	die_usage("%s: '%s' is not a profile; use one of: %s, none", option, name, names);
}

const char *profile_param_text(enum rf_nic_param param, u64 value)
{
	char buffer[32];
	struct rf_text text = rf_text_in(buffer, sizeof(buffer));

	rf_syntax_print(&text, &rf_nic_params[param].syntax, value);
	return temp_format("%s", buffer);
}

void profile_print_help(void)
{
	const struct rf_nic_profile *first = rf_nic_profiles;
	int i;

	puts("\nProfiles:");
	array_for_all(nic, rf_nic_profiles)
		help_print_row(nic->name, HELP_COLUMN,
			       temp_format("the published behaviour of a %s", nic->product));
	help_print_row("none", HELP_COLUMN, "the device's own behaviour");
	printf("\nParameters, with their defaults for %s:\n", first->name);
	for (i = 0; i < RF_NIC_PARAM_COUNT; i++)
		help_print_row(rf_nic_params[i].name, HELP_COLUMN,
			       temp_format("%s (%s)", rf_nic_params[i].help,
					   profile_param_text(i, first->params[i])));
}

void profile_complete(int count, char **words)
{
	if (!count) {
		array_for_all(nic, rf_nic_profiles)
			puts(nic->name);
		puts("none");
	} else if (count % 2 && rf_nic_profile_find(*words)) {
		array_for_all(param, rf_nic_params)
			puts(param->name);
	}
}
