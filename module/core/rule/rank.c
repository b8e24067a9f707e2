// SPDX-License-Identifier: GPL-2.0
#include "rank.h"

/* A later variable wins, because mpirun and torchrun are themselves often Slurm tasks. */
static const char *const variables[] = {
	"SLURM_PROCID=", "RANK=", "PMI_RANK=", "PMIX_RANK=", "OMPI_COMM_WORLD_RANK=",
};

static bool parse(const char *digits, u32 *value)
{
	size_t len = strspn(digits, "0123456789"), i;

	for (*value = 0, i = 0; i < len; i++)
		*value = *value * 10 + digits[i] - '0';
	return len && len < 10 && !digits[len];
}

/* Call this for each NAME=VALUE of an environment, with @rank zeroed at first. */
void rf_rank_read(struct rf_rank *rank, const char *setting)
{
	u32 i, value;

	for (i = rank->source; i < ARRAY_SIZE(variables); i++) {
		size_t len = strlen(variables[i]);

		if (!strncmp(setting, variables[i], len) && parse(setting + len, &value))
			*rank = (struct rf_rank){ value, i + 1 };
	}
}
