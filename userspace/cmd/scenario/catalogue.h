/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_SCENARIO_CATALOGUE_H
#define RF_CMD_SCENARIO_CATALOGUE_H

/* Each entry's name and then its text, both ending in NUL. An empty name ends them. */
extern const char catalogue[];

#endif
