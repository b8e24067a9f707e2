# SPDX-License-Identifier: GPL-2.0
"""This module describes an Open MPI job over UCX, with one rank on each of the lab's links."""

import sys

SETTINGS = {'UCX_TLS': 'rc_verbs,ud_verbs,self', 'UCX_IB_GID_INDEX': 1,
            'UCX_UD_VERBS_ETH_DGID_CHECK': 'n', 'OMPI_ALLOW_RUN_AS_ROOT': 1,
            'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': 1, 'OMPI_MCA_pml': 'ucx', 'OMPI_MCA_btl': 'self',
            'OMPI_MCA_pml_ucx_tls': 'any', 'OMPI_MCA_pml_ucx_devices': 'any',
            'OMPI_MCA_mpi_yield_when_idle': 1}


def job(*command):
    return ('env', *(f'{name}={value}' for name, value in SETTINGS.items()),
            'mpirun', '-n', 2, '--oversubscribe', '--bind-to', 'none', 'sh', '-c',
            'UCX_NET_DEVICES=rxe$OMPI_COMM_WORLD_RANK:1 exec "$@"', '-', *command)


def ring_test(loops, size=4096):
    """Returns the command of mpi4py's own benchmark, which passes a message round the ranks."""
    return job(sys.executable, '-m', 'mpi4py.bench', 'ringtest', '-n', size, '-l', loops)
