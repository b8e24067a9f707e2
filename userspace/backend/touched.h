/* SPDX-License-Identifier: GPL-2.0 */
/* The QPs that a command made or that got a fault, saved before they are discarded. */
#ifndef RF_BACKEND_TOUCHED_H
#define RF_BACKEND_TOUCHED_H

#include "backend.h"

struct touched {
	const char *own_processes;	/* as a selector */
	struct qp_list before;
	struct qp_list saved;		/* each as it was last listed */
	struct qp_losses losses;	/* these two at the last listing */
	size_t closed_listed;
	bool incomplete;		/* closed QPs were discarded between two listings */
};

void touched_begin(struct touched *touched, const char *own_processes);
/* Call it often while the command runs. It lists the QPs only when many have closed. */
void touched_keep_up(void *touched);
/* Return: what each has counted since the beginning. The caller frees only the array. */
struct qp_list touched_finish(struct touched *touched);
void touched_free(struct touched *touched);

#endif
