// SPDX-License-Identifier: GPL-2.0
#include "counters.h"

const char *const rf_cause_names[] = { "timeout", "sequence", "rnr", "implied", "unknown" };
const char *const rf_nak_names[] = { "sequence", "invalid", "access", "operation", "rnr" };

const char *const rf_post_names[] = {
	"send", "write", "read", "atomic", "reg_mr", "local_inv", "recv",
};

const char *const rf_wc_status_names[] = {
	"SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR", "WR_FLUSH_ERR",
	"MW_BIND_ERR", "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR", "REM_ACCESS_ERR",
	"REM_OP_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",
	"REM_INV_RD_REQ_ERR", "REM_ABORT_ERR", "INV_EECN_ERR", "INV_EEC_STATE_ERR", "FATAL_ERR",
	"RESP_TIMEOUT_ERR", "GENERAL_ERR",
};

#define PLANE_WIRE(field) .planes = RF_WIRE, .offset = offsetof(struct rf_wire_counters, field)
#define PLANE_VERBS(field) .planes = RF_VERBS, .offset = offsetof(struct rf_verbs_counters, field)
#define PLANE_BOTH(...) .planes = RF_WIRE | RF_VERBS

#define ROW(id, ids, ...) \
	[(id) ... (id) + (ids) - 1] = { .first = id, .count = ids, __VA_ARGS__ },
#define RF_COUNTER(plane, id, field, ...) \
	ROW(RDMAFAULT_C_##id, 1, PLANE_##plane(field), .name = #field, .help = __VA_ARGS__)
#define RF_COUNTER_GROUP(plane, id, field, names, ...) \
	ROW(RDMAFAULT_C_##id, ARRAY_SIZE(names), PLANE_##plane(field), .name = #field, \
	    .members = names, .help = __VA_ARGS__)

const struct rf_counter_info rf_counter_info[] = {
#include "counter_table.h"
};

/* Return: @path, set to the counter's full name, such as "retransmits.timeout". */
const char *rf_counter_path(char path[RF_COUNTER_PATH_MAX], int id)
{
	const char *group = rf_counter_group(id);

	snprintf(path, RF_COUNTER_PATH_MAX, "%s%s%s", group ?: "", group ? "." : "",
		 rf_counter_name(id));
	return path;
}

static void counters_add(struct rf_counters *sum, const void *fields, u32 plane)
{
	int id;

	rf_for_each_counter(id) {
		const struct rf_counter_info *info = &rf_counter_info[id];
		const u64 *group = (const u64 *)fields + info->offset / sizeof(u64);

		if (info->planes == plane)
			sum->value[id] += group[id - info->first];
	}
}

void rf_counters_add_wire(struct rf_counters *sum, const struct rf_wire_counters *wire)
{
	counters_add(sum, wire, RF_WIRE);
}

void rf_counters_add_verbs(struct rf_counters *sum, const struct rf_verbs_counters *verbs)
{
	counters_add(sum, verbs, RF_VERBS);
}

/* The arithmetic is modulo 2^64, so @sign may be -1. */
void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign)
{
	int i;

	rf_for_each_counter(i)
		sum->value[i] += sign * counters->value[i];
}

void rf_wire_counters_add(struct rf_wire_counters *sum, const struct rf_wire_counters *wire)
{
	size_t i;

	for (i = 0; i < sizeof(*sum) / sizeof(u64); i++)
		((u64 *)sum)[i] += ((const u64 *)wire)[i];
}
