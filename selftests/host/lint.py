# SPDX-License-Identifier: GPL-2.0
"""The linters, on all code; and the type checks, on the product's."""

import os
import re
import shutil

from lib.ktap import equal, test
from lib.lab import build_module, kernel_folder, scratch
from lib.shell import ROOT, run

# What checkpatch asks of the kernel, and user space cannot give.
KERNEL_ONLY = ('PREFER_KERNEL_TYPES', 'NEW_TYPEDEFS', 'VOLATILE', 'CAMELCASE', 'STRCPY', 'STRNCPY',
               'BIT_MACRO', 'PREFER_DEFINED_ATTRIBUTE_MACRO', 'SSCANF_TO_KSTRTO', 'NAKED_SSCANF',
               'SPLIT_STRING', 'QUOTED_WHITESPACE_BEFORE_NEWLINE', 'ARRAY_SIZE', 'MINMAX',
               'COMPARISON_TO_NULL', 'ENOSYS', 'USE_NEGATIVE_ERRNO')


def files(*patterns):
    return sorted(path.relative_to(ROOT) for pattern in patterns for path in ROOT.glob(pattern)
                  if not path.name.endswith('.mod.c'))


def silent(*command):
    done = run(*command, cwd=ROOT, status=None)
    assert not (done.returncode or done.stdout or done.stderr), done.stdout + done.stderr


def is_whole_message(finding):
    """Messages are not split, so that they can be searched for."""
    long_line = re.match(r'(.*?):(\d+): \w+:LONG_LINE', finding)
    return long_line and re.search(
        '"[^"]{50,}"', (ROOT / long_line[1]).read_text().splitlines()[int(long_line[2]) - 1])


# A macro that expands a table's rows takes every column, and uses only some.
TABLE_MACROS = ('MACRO_ARG_REUSE', 'MACRO_ARG_UNUSED')


def checkpatch(paths, *ignored):
    source = kernel_folder('source')
    # Inside a git tree it would start the kernel's own SPDX checker for each file.
    done = run(source / 'scripts/checkpatch.pl', f'--root={source}', '--strict', '--terse',
               '--no-summary', '--show-types', '--ignore', ','.join((*TABLE_MACROS, *ignored)),
               '--file', *paths, cwd=ROOT, env={**os.environ, 'GIT_DIR': 'none'}, status=None)
    findings = [line for line in done.stdout.splitlines() if not is_whole_message(line)]
    assert not findings and not done.stderr, '\n'.join(findings) + done.stderr


@test()
def kernel_style():
    checkpatch([path for path in files('module/**/*.[ch]', 'uapi/*.h', 'selftests/modules/*.[ch]',
                                       'examples/**/*.c')
                if path.name not in ('compat.h', 'trace.h')], 'CONST_STRUCT')
    checkpatch(['module/trace.h'], 'OPEN_ENDED_LINE', 'PARENTHESIS_ALIGNMENT')
    checkpatch(['module/compat.h'], 'LINUX_VERSION_CODE', 'CONSTANT_COMPARISON',
               'PREFER_IS_ENABLED', 'CAMELCASE', 'COMPLEX_MACRO')


@test()
def user_space_style():
    checkpatch(files('userspace/**/*.[ch]', 'selftests/programs/*.[ch]'), *KERNEL_ONLY)


@test()
def kernel_doc():
    silent(kernel_folder('source') / 'scripts/kernel-doc', '-none', '-Wall',
           *files('module/**/*.[ch]', 'uapi/*.h'))


@test()
def module_builds_without_warnings():
    build_module('6.12', ROOT, 'W=1', 'KCFLAGS=-Werror')


@test()
def sparse():
    """With the headers of 6.1: Debian 12's sparse cannot parse those of 6.12."""
    _, said = build_module('6.1', ROOT, 'W=1', 'KCFLAGS=-Werror', 'C=2')
    equal([line for line in said.splitlines()
           if '/module/' in line.split(':')[0] and 'note: in included file' not in line], [])


@test()
def controller_builds_without_warnings():
    copy = scratch()
    for folder in 'userspace', 'module', 'uapi':
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns('.build'))
    shutil.copy(ROOT / 'dkms.conf', copy)
    silent('make', '-s', '-C', copy / 'userspace', 'WERROR=-Werror')


@test()
def cppcheck():
    silent('cppcheck', '--quiet', '--enable=warning,portability,performance', '--inline-suppr',
           '--library=posix', '-Iuserspace', '-Imodule', '-U__KERNEL__',
           '--include=selftests/host/cppcheck.h',
           *files('userspace/**/*.c', 'module/core/**/*.c', 'selftests/programs/*.c'))


@test()
def shellcheck():
    silent('shellcheck', '--external-sources',
           *files('**/*.sh', '**/*.bash', '.ci/run', 'userspace/lab/bin/*'))


@test()
def flake8():
    silent('/usr/bin/flake8', '--max-line-length=100', *files('**/*.py'))


@test()
def mypy():
    silent('/usr/bin/mypy', '--strict', '--no-error-summary', '--cache-dir=/dev/null',
           *files('userspace/**/*.py'))
