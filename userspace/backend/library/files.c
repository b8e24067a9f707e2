// SPDX-License-Identifier: GPL-2.0
/* This file opens the shm files that can be found without searching /proc. */
#include <glob.h>
#include <unistd.h>

#include "library.h"

struct shm *private_shm;

static void try_user(struct job_shms *shms, uid_t user)
{
	struct job_shm job = { .user = user };
	int err = shm_open_users(&job.shm, user);

	if (!err) {
		*array_append(shms->list, shms->count) = job;
	} else if (err == EPROTO) {
		warning("cannot reach the attached jobs of user %u: %s", user, shm_strerror(err));
	}
}

/* Return: the files of the attached jobs that we may control: our user's, or for root all. */
struct job_shms attached_open(void)
{
	struct job_shms shms = {};
	glob_t others = {};
	size_t i;

	try_user(&shms, geteuid());
	if (!geteuid())
		glob(temp_format("%s/" SHM_PREFIX "[1-9]*", shm_folder()), 0, NULL, &others);
	for (i = 0; i < others.gl_pathc; i++) {
		char *end, *name = strrchr(others.gl_pathv[i], '/') + 1;
		unsigned long user = strtoul(name + strlen(SHM_PREFIX), &end, 10);

		if (!*end && user < U32_MAX)
			try_user(&shms, user);
	}
	globfree(&others);
	return shms;
}

void attached_close(struct job_shms *shms)
{
	while (shms->count)
		shm_file_close(&shms->list[--shms->count].shm);
	free(shms->list);
}

/* This visits our own command, if it has a private file, and then the attached jobs. */
void library_visit_known(shm_visitor *visit, void *context)
{
	struct job_shms shms = attached_open();
	struct job_shm *each;

	if (private_shm)
		visit(&(struct job_shm){ *private_shm, geteuid(), .is_private = true }, context);
	for_each_shm(each, &shms)
		visit(each, context);
	attached_close(&shms);
}
