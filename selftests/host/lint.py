# SPDX-License-Identifier: GPL-2.0
"""These tests run the linters on all code, and the type checks on the product's code."""

import inspect
import os
import re
from concurrent.futures import ThreadPoolExecutor

from lib.ktap import equal, test
from lib.lab import build_module, kernel_folder
from lib.shell import ROOT, run
from lib.strict import CACHE, STRICT, digest, strict_module, strict_userspace

# These checks of checkpatch apply only to kernel code.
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
    """A message may exceed the line length, so that it can be searched for."""
    long_line = re.match(r'(.*?):(\d+): \w+:LONG_LINE', finding)
    return long_line and re.search(
        '"[^"]{50,}"', (ROOT / long_line[1]).read_text().splitlines()[int(long_line[2]) - 1])


# A macro that expands a table's rows takes every column, and uses only some.
TABLE_MACROS = ('MACRO_ARG_REUSE', 'MACRO_ARG_UNUSED')


def checkpatch(paths, *ignored):
    """Checks each file, unless it has already passed with the same text and options."""
    source = kernel_folder('source')
    script = source / 'scripts/checkpatch.pl'
    command = (script, f'--root={source}', '--strict', '--terse', '--no-summary', '--show-types',
               '--ignore', ','.join((*TABLE_MACROS, *ignored)), '--file')
    checker = digest(*command, script.read_bytes(), inspect.getsource(is_whole_message))
    (CACHE / 'checkpatch').mkdir(parents=True, exist_ok=True)

    def check(path):
        passed = CACHE / 'checkpatch' / digest(checker, path, (ROOT / path).read_bytes())
        if passed.exists():
            return ''
        # Inside a git tree, checkpatch would start the kernel's SPDX checker for each file.
        done = run(*command, path, cwd=ROOT, env={**os.environ, 'GIT_DIR': 'none'}, status=None)
        findings = ''.join(line for line in done.stdout.splitlines(keepends=True)
                           if not is_whole_message(line)) + done.stderr
        if done.returncode and not (done.stdout or findings):
            return f'{path}: checkpatch ended with {done.returncode}\n'
        if not findings:
            passed.touch()
        return findings

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = ''.join(pool.map(check, paths))
    assert not findings, findings


@test()
def kernel_style():
    checkpatch([path for path in files('module/**/*.[ch]', 'uapi/*.h', 'selftests/modules/*.[ch]',
                                       'selftests/planted/*.c', 'examples/**/*.c')
                if path.name not in ('compat.h', 'trace.h', 'user_shim.h')], 'CONST_STRUCT')
    checkpatch(['module/common/trace.h'], 'OPEN_ENDED_LINE', 'PARENTHESIS_ALIGNMENT')
    checkpatch(['module/common/compat.h'], 'LINUX_VERSION_CODE', 'CONSTANT_COMPARISON',
               'PREFER_IS_ENABLED', 'CAMELCASE', 'COMPLEX_MACRO')


@test()
def user_space_style():
    checkpatch(files('userspace/**/*.[ch]', 'selftests/programs/*.[ch]', 'selftests/unit/*.c',
                     'module/core/user_shim.h'), *KERNEL_ONLY)


@test()
def kernel_doc():
    silent(kernel_folder('source') / 'scripts/kernel-doc', '-none', '-Wall',
           *files('module/**/*.[ch]', 'uapi/*.h'))


@test()
def module_builds_without_warnings():
    strict_module()


@test()
def sparse():
    """It uses the headers of 6.1, because Debian 12's sparse cannot parse those of 6.12."""
    _, said = build_module('6.1', ROOT, *STRICT, 'C=2')
    equal([line for line in said.splitlines()
           if '/module/' in line.split(':')[0] and 'note: in included file' not in line], [])


@test()
def controller_builds_without_warnings():
    with strict_userspace() as (_, said):
        equal(said, '')


@test()
def cppcheck():
    (CACHE / 'cppcheck').mkdir(parents=True, exist_ok=True)
    silent('cppcheck', '--quiet', '--enable=warning,portability,performance', '--inline-suppr',
           f'--cppcheck-build-dir={CACHE}/cppcheck',
           '--library=posix', '-Iuserspace', '-Imodule', '-U__KERNEL__',
           '--include=selftests/host/cppcheck.h',
           *files('userspace/**/*.c', 'module/core/**/*.c', 'selftests/programs/*.c'))


@test()
def shellcheck():
    silent('shellcheck', '--external-sources', '--source-path=SCRIPTDIR',
           *files('**/*.sh', '**/*.bash', 'userspace/**/*.workload', '.ci/run',
                  'userspace/lab/bin/*'))


@test()
def flake8():
    silent('/usr/bin/flake8', '--max-line-length=100', *files('**/*.py'))


@test()
def mypy():
    silent('/usr/bin/mypy', '--strict', '--no-error-summary', '--cache-dir=/dev/null',
           '--ignore-missing-imports', *files('userspace/**/*.py', 'ansible/**/*.py'))
