/* SPDX-License-Identifier: GPL-2.0 */
/* Commands use these to read and describe the NIC profiles of core/nic/. */
#ifndef RF_MODEL_PROFILE_H
#define RF_MODEL_PROFILE_H

#include "core/nic/profile.h"
#include "util/output.h"

/* This exits if @name, the value of @option, is wrong. Return: NULL for "none". */
const struct rf_nic_profile *profile_from_argument(const char *option, const char *name);
/* Return: the parameter's value, as a user would write it. The text comes from temp_text(). */
const char *profile_param_text(enum rf_nic_param param, u64 value);
void profile_print_help(void);
/* @words are those after "profile". */
void profile_complete(int count, char **words);

#endif
