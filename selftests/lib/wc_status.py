# SPDX-License-Identifier: GPL-2.0
"""The statuses of work completions. The kernel and libibverbs use the same numbers."""

SUCCESS = 0
LOC_QP_OP_ERR = 2
LOC_PROT_ERR = 4
FLUSHED = 5
LOC_ACCESS_ERR = 8
REM_INV_REQ_ERR = 9
REM_ACCESS_ERR = 10
RETRY_EXC_ERR = 12
RNR_RETRY_EXC_ERR = 13
GENERAL_ERR = 21
