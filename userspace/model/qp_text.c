// SPDX-License-Identifier: GPL-2.0
/* A QP in words, and as a row of a table. */
#include "records.h"

#define STATUS_FLUSHED 5	/* IBV_WC_WR_FLUSH_ERR */

const char *qp_source(const struct qp_record *qp)
{
	return qp->from_driver ? "driver" : qp->no_wire ? "none" : "wire";
}

const char *qp_scope(const struct qp_record *qp)
{
	static const char *const names[] = {
		[SCOPE_QP] = "qp", [SCOPE_GROUP] = "group", [SCOPE_PORT] = "port"
	};

	return names[qp->scope];
}

/* Return: @buffer, or NULL if the address is not known. */
const char *addr_string(char buffer[RF_ADDR_TEXT_MAX], const struct rf_addr *addr)
{
	struct rf_text text = rf_text_in(buffer, RF_ADDR_TEXT_MAX);

	rf_addr_print(&text, addr);
	return rf_addr_is_set(addr) ? buffer : NULL;
}

void qp_table_begin(struct table *table)
{
	static const char *const headers[] = {
		"LINK", ">LQPN", "TYPE", "STATE", "PEER", ">TX", ">RX", ">FAULTS", ">TIMEOUT",
		">SEQUENCE", ">RNR", ">IMPLIED", ">UNKNOWN", ">RESENT", ">LOST", "SOURCE",
		"OWNER", NULL
	};

	table_begin(table, headers);
}

static void add_counter(struct table *table, const struct qp_record *qp, int counter)
{
	if (!qp->measured[counter])
		table_add(table, "-");
	else if (rf_counter_info[counter].is_time)
		table_add_duration(table, qp->counters.value[counter]);
	else
		table_add(table, "%llu", qp->counters.value[counter]);
}

static void add_identity(struct table *table, const struct qp_record *qp)
{
	char *lqpn = qp_lqpn_text(qp);

	table_add_name(table, qp->link);
	table_add(table, "%s", lqpn);
	table_add(table, "%s", qp->type);
	if (qp->in_line && qp->closed)
		table_add(table, "closed");
	else
		table_add(table, "%s%s", qp->state, qp->closed ? ",closed" : "");
	free(lqpn);
}

/* Safe on a terminal. The caller frees it. */
char *qp_owner_text(const struct qp_record *qp)
{
	char addr[RF_ADDR_TEXT_MAX], *owner, *text;

	/* All that is known of whose it is. */
	if (qp->in_line)
		return format_string("%s", addr_string(addr, &qp->local) ?: "?");
	owner = escaped(qp->owner ?: qp->comm ?: "?");
	text = qp->pid ? format_string("%s:%u", owner, qp->pid) : format_string("[%s]", owner);
	free(owner);
	return text;
}

/* The caller frees it. */
char *qp_lqpn_text(const struct qp_record *qp)
{
	return qp->in_line && !qp->lqpn ? format_string("-") : format_string("%u", qp->lqpn);
}

/* The caller frees it. */
char *qp_peer_text(const struct qp_record *qp)
{
	char addr[RF_ADDR_TEXT_MAX];

	if (!qp->connected)
		return format_string("-");
	return format_string("%u@%s", qp->rqpn, addr_string(addr, &qp->peer) ?: "?");
}

void qp_table_add(struct table *table, const struct qp_record *qp)
{
	int cause;

	add_identity(table, qp);
	table_take(table, qp_peer_text(qp));
	add_counter(table, qp, RDMAFAULT_C_TX_PACKETS);
	add_counter(table, qp, RDMAFAULT_C_RX_PACKETS);
	add_counter(table, qp, RDMAFAULT_C_INJECTED);
	for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)
		add_counter(table, qp, RDMAFAULT_C_RETRANSMITS + cause);
	add_counter(table, qp, RDMAFAULT_C_RETRANSMITTED_PACKETS);
	add_counter(table, qp, RDMAFAULT_C_RECOVERY_NS);
	table_add(table, "%s", qp->scope == SCOPE_QP ? qp_source(qp) : qp_scope(qp));
	table_take(table, qp_owner_text(qp));
}

void qp_verbs_table_begin(struct table *table)
{
	static const char *const headers[] = {
		"LINK", ">LQPN", "TYPE", "STATE", ">SEND", ">WRITE", ">READ", ">ATOMIC", ">REG_MR",
		">LOCAL_INV", ">RECV", ">REFUSED", ">SUCCESS", ">FLUSHED", ">FAILED", "FIRST ERROR",
		"OWNER", NULL
	};

	table_begin(table, headers);
}

/* A QP whose posts are not counted has no row. */
void qp_verbs_table_add(struct table *table, const struct qp_record *qp)
{
	const u64 *completions = qp->counters.value + RDMAFAULT_C_COMPLETIONS;
	u64 errors = 0;
	int i;

	if (!qp->measured[RDMAFAULT_C_POSTS])
		return;
	add_identity(table, qp);
	for (i = 0; i <= RDMAFAULT_POST_RECV; i++)
		add_counter(table, qp, RDMAFAULT_C_POSTS + i);
	add_counter(table, qp, RDMAFAULT_C_POST_ERRORS);
	add_counter(table, qp, RDMAFAULT_C_COMPLETIONS);
	for (i = 1; i < RDMAFAULT_WC_STATUSES; i++)
		errors += completions[i];
	table_add(table, "%llu", completions[STATUS_FLUSHED]);
	table_add(table, "%llu", errors - completions[STATUS_FLUSHED]);
	if (qp->error_time)
		table_add(table, "%s at %s", qp->error, clock_text(qp->error_time));
	else
		table_add(table, "-");
	table_take(table, qp_owner_text(qp));
}
