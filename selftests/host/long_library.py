# SPDX-License-Identifier: GPL-2.0
"""These tests run the library under rdma-core's own tests, and under the sanitizers."""

import os
import shutil
import sys

from lib.ktap import contains, test
from lib.lab import lab, scratch
from lib.rdma_core import SUITE, compare_with_baseline
from lib.shell import ROOT, run

# These rules never fire, but select every QP and SRQ, so every verb takes the library's slow path.
IDLE_RULES = 'at verbs delay 1ms start 1h; rnr hold 1ms start 1h; dir rx status 9 start 1h'
SANITIZERS = {'asan': ('address,undefined', 'libasan.so'), 'tsan': ('thread', 'libtsan.so')}


def build(sanitizer, runtime):
    """Returns a directory with the library and the consumer, and the runtime's path."""
    copy, built = scratch(), scratch()
    for folder in 'userspace', 'module', 'uapi', 'selftests/programs':
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns('.build'))
    flags = f'CFLAGS=-O1 -g -fsanitize={sanitizer} -fno-sanitize-recover=undefined'
    run('make', '-C', copy / 'userspace/preload', flags)
    run('make', '-C', copy / 'selftests/programs', flags, 'bin/consumer')
    for file in 'userspace/librdmafault.so', 'selftests/programs/bin/consumer':
        shutil.copy(copy / file, built)
    return built, run('gcc', f'-print-file-name={runtime}').stdout.strip()


def compare_suite(library, runtime=''):
    out = compare_with_baseline(
        f'cp "$0" /run/library.so; LD_PRELOAD="{runtime} /run/library.so" '
        f'RDMAFAULT_RULES="{IDLE_RULES}" RDMAFAULT_REPORT=/out/reports '
        f'ASAN_OPTIONS=detect_leaks=0 {SUITE}; true', library)
    assert 'Sanitizer' not in (out / 'suite').read_text()
    contains(''.join(path.read_text() for path in (out / 'reports').iterdir()),
             '"posts": {"send": 1')


@test(limit=3600)
def rdma_core_suite_does_not_notice_the_library():
    compare_suite(ROOT / 'userspace/librdmafault.so')


@test(limit=3600, cases=SANITIZERS)
def rdma_core_suite_is_clean(*sanitizer):
    built, runtime = build(*sanitizer)
    compare_suite(built / 'librdmafault.so', runtime)


@test(limit=3600, cases=SANITIZERS)
def own_tests_are_clean(*sanitizer):
    """A report ends the consumer with a status that fails its test."""
    built, runtime = build(*sanitizer)
    patterns = (r'^(verbs|errors|links)\..*library',
                r'^library\.(threads|event|program|freeing|withheld)')
    done = lab('--timeout', '40m', '--memory', '3G', '--', sys.executable, '-Bm', 'guest',
               *patterns, cwd=ROOT / 'selftests',
               env={**os.environ, 'RDMAFAULT_SANITIZED': str(built), 'RDMAFAULT_RUNTIME': runtime})
    print('#', done.stdout.count('\nok '), 'tests')
