// SPDX-License-Identifier: GPL-2.0
/*
 * One of the two ranks of an Open MPI job. The library is opened at run time, so that building
 * rdmafault does not need it. In Open MPI's ABI, a handle is the address of an exported object.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "io.h"

/* UCX sends these inline, by a copy, and by RDMA. */
static const size_t sizes[] = { 32, 2000, 48 << 10 };

static void *symbol(const char *name)
{
	static void *library;
	void *address;

	library = library ?: dlopen("libmpi.so.40", RTLD_LAZY | RTLD_GLOBAL);
	address = library ? dlsym(library, name) : NULL;
	if (!address)
		errx(EXIT_FAILURE, "%s", dlerror());
	return address;
}

/* No call returns an error, because MPI's default handler ends the job. */
void mpi_verify(char **args)
{
	int (*init)(int *argc, char ***argv) = symbol("MPI_Init");
	int (*comm_rank)(void *comm, int *rank) = symbol("MPI_Comm_rank");
	int (*sendrecv)(const void *out, int out_count, void *out_type, int to, int out_tag,
			void *in, int in_count, void *in_type, int from, int in_tag,
			void *comm, void *status) = symbol("MPI_Sendrecv");
	void *world = symbol("ompi_mpi_comm_world"), *byte = symbol("ompi_mpi_byte");
	int rank;

	init(NULL, NULL);
	comm_rank(world, &rank);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		uint64_t seed = pattern_seed(), peer_seed;
		void *out = pattern_alloc(seed, sizes[i]), *in = pattern_alloc(~seed, sizes[i]);

		/* MPI does not promise that a job notices a failed connection. */
		alarm(SOCKET_TIMEOUT_S * 2);
		sendrecv(&seed, sizeof(seed), byte, !rank, 0,
			 &peer_seed, sizeof(seed), byte, !rank, 0, world, NULL);
		sendrecv(out, sizes[i], byte, !rank, 0, in, sizes[i], byte, !rank, 0, world, NULL);
		pattern_verify(in, peer_seed, sizes[i], "message");
		free(out);
		free(in);
	}
	((int (*)(void))symbol("MPI_Finalize"))();
}
