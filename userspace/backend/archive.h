/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module and the library keep only a limited number of closed QPs. An archive saves the
 * QPs that a command created or that got a fault, before they are discarded.
 */
#ifndef RF_BACKEND_ARCHIVE_H
#define RF_BACKEND_ARCHIVE_H

#include "backend.h"

struct qp_archive {
	struct qp_list before;
	struct qp_list saved;		/* each QP as it was last listed */
	struct qp_losses losses;	/* at the last listing */
	size_t closed_listed;		/* by the module, at the last listing */
	bool incomplete;		/* closed QPs were discarded between two listings */
};

void archive_begin(struct qp_archive *archive);
/* Call this often while the command runs. It lists the QPs only after many have closed. */
void archive_poll(void *archive);
/* Return: what each QP has counted since archive_begin(). The caller frees only the array. */
struct qp_list archive_finish(struct qp_archive *archive);
void archive_free(struct qp_archive *archive);

#endif
