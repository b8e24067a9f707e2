/* SPDX-License-Identifier: GPL-2.0 */
/* compare.c says how a connection that is stuck differs from those that work. */
#ifndef RF_CMD_DIAGNOSE_PATH_COMPARE_H
#define RF_CMD_DIAGNOSE_PATH_COMPARE_H

#include "history.h"

struct stuck {
	const struct connection *connection;
	enum trait trait;
	u32 value;		/* This is the connection's value of @trait. A size may be 0. */
	/* This one works, and may be set for TRAIT_NONE too. For a size, it may be @connection. */
	const struct connection *witness;
	u32 working_value;
	bool also_larger;	/* Its size could explain the failure as well as @trait does. */
	bool worked_only_before;	/* The witness's last progress came before the stall. */
	bool worked_only_after;		/* It got no answer during the stall, but did later. */
};

struct comparison {
	void *working;		/* This tree has each value of each trait that was seen to work. */
	struct stuck *stuck;
	size_t count;
};

struct comparison connections_compare(const struct report *report);
bool address_works(const struct comparison *comparison, const struct rf_addr *addr,
		   const struct connection *stuck);

#endif
