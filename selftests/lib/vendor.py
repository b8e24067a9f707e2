# SPDX-License-Identifier: GPL-2.0
"""
This module imitates a vendor's RDMA stack: it changes ib_core and rxe of 6.12, and builds them out
of tree.
"""

import re
import shutil

from lib.lab import build_module, kernel_folder

KERNEL = '6.12'


def edit(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text(), flags=re.M)
    assert count, f'{file} has no {pattern}'
    file.write_text(text)


def build_stack():
    """Returns a folder with include/, Module.symvers and the modules."""
    linux = kernel_folder('source')
    # The tree is always in one place, so that the lab builds only what has changed.
    tree = linux.parents[1] / 'vendor-stack'
    shutil.rmtree(tree, ignore_errors=True)
    for ours, theirs in (('core', 'drivers/infiniband/core'), ('rxe', 'drivers/infiniband/sw/rxe'),
                         ('include/rdma', 'include/rdma')):
        shutil.copytree(linux / theirs, tree / ours)
    (tree / 'Kbuild').write_text('obj-m := core/ rxe/\n'
                                 'NOSTDINC_FLAGS += -I$(KBUILD_EXTMOD)/include\n'
                                 'subdir-ccflags-y := -include linux/compat-2.6.h\n')
    (tree / 'core/Kbuild').write_text((tree / 'core/Makefile').read_text() +
                                      'obj-m := ib_core.o ib_uverbs.o\n')
    (tree / 'rxe/Makefile').rename(tree / 'rxe/Kbuild')

    # Fields move, so the kernel's headers do not fit, and the stack needs a header of its own.
    verbs = tree / 'include/rdma/ib_verbs.h'
    (tree / 'include/linux').mkdir()
    (tree / 'include/linux/compat-2.6.h').write_text('#define VENDOR_WORDS 8\n')
    edit(verbs, r'^struct ib_(device|qp) \{$', r'\g<0> u64 vendor[VENDOR_WORDS];')

    # One verb gets the signature that it has in a later kernel.
    before_last_argument = r'((?:\b|rxe_)reg_user_mr\)?\([^;{()]*,)'
    edit(verbs, '^struct ib_umem_odp;', r'\g<0> struct ib_dmah;')
    for file in verbs, tree / 'rxe/rxe_verbs.c':
        edit(file, before_last_argument, r'\1 struct ib_dmah *dmah,')
    for file in 'core/verbs.c', 'core/uverbs_cmd.c':
        edit(tree / file, rf'(?<=ops\.){before_last_argument}', r'\1 NULL,')
    return build_module(KERNEL, tree, 'KCFLAGS=-g0')[0]
