# SPDX-License-Identifier: GPL-2.0
"""No directory of the product may be in a cycle with another. A subdirectory counts separately."""

import os
import re
from pathlib import Path

from lib.ktap import equal, test
from lib.shell import ROOT, run
from lib.strict import strict_module, strict_userspace

CORE = Path('module/core')
# The verbs engine calls hooks that the kernel and the library each supply at link time.
ENGINE = CORE / 'verbs'


def sources(pattern):
    return sorted(path.relative_to(ROOT) for top in ('module', 'userspace')
                  for path in (ROOT / top).rglob(pattern))


def cycles(uses):
    """Takes (file, file that it uses, what it uses), and returns those that are on a cycle."""
    edges = {(user.parent, used.parent) for user, used, _ in uses if user.parent != used.parent}
    assert edges, 'no directory uses another, so the test has found no dependencies at all'
    reaches = set(edges)
    while more := {(a, d) for a, b in reaches for c, d in edges if b == c} - reaches:
        reaches |= more
    return sorted({f'{user} uses {what} of {used.parent}/' for user, used, what in uses
                   if user.parent != used.parent and (used.parent, user.parent) in reaches})


def check(uses):
    found = cycles(uses)
    assert not found, 'these dependencies form a cycle:\n' + '\n'.join(found)


def symbol_uses(objects):
    """Takes the object file of each source file of one program."""
    defined, undefined = {}, []
    source_of = {str(path): source for source, path in objects.items()}
    listing = run('nm', '--extern-only', '--print-file-name', '--portability', *source_of).stdout
    for path, symbol, kind in re.findall(r'^(.*): (\S+) (\w)', listing, re.M):
        if kind in 'Uw':
            undefined.append((source_of[path], symbol))
        else:
            defined[symbol] = source_of[path]
    return [(user, defined[symbol], symbol) for user, symbol in undefined if symbol in defined and
            not (user.parent == ENGINE and not defined[symbol].is_relative_to(CORE))]


def userspace_objects(build):
    """Objects of removed sources may remain in the build directory, so it starts from sources."""
    names = {source: Path(*source.parts[1:]) for source in sources('*.c')
             if source.parts[0] == 'userspace' or source.is_relative_to(CORE)}
    if build.parent.name == 'preload':
        names.update({source: Path(source.name) for source in names
                      if source.parent == Path('userspace/preload')})
    objects = {source: build / name.with_suffix('.o') for source, name in names.items()}
    return {source: path for source, path in objects.items() if path.exists()}


@test()
def cycle_through_three_directories_is_found():
    a, b, c, d = (Path(f'{name}/file.c') for name in 'abcd')
    equal(cycles([(a, b, 'f'), (b, c, 'g'), (a, c, 'h'), (a, a, 'i')]), [])
    equal(cycles([(a, b, 'f'), (b, c, 'g'), (c, a, 'h'), (c, d, 'i')]),
          ['a/file.c uses f of b/', 'b/file.c uses g of c/', 'c/file.c uses h of a/'])


@test()
def includes_have_no_cycle():
    uses = []
    for source in sources('*.[ch]'):
        for name in re.findall(r'^#\s*include "(.*)"', (ROOT / source).read_text(), re.M):
            places = (Path(os.path.normpath(Path(start, name)))
                      for start in (source.parent, 'userspace', 'module'))
            header = next((path for path in places if (ROOT / path).exists()), None)
            assert header, f'{source} includes {name}, which does not exist'
            uses.append((source, header, header.name))
    check(uses)


@test()
def module_symbols_have_no_cycle():
    build = strict_module()
    check(symbol_uses({source: build / source.with_suffix('.o') for source in sources('*.c')
                       if source.parts[0] == 'module' and source.parts[1] != 'tests'}))


@test(cases={'controller': ('userspace',), 'library': ('userspace/preload',)})
def symbols_have_no_cycle(directory):
    with strict_userspace() as (tree, _):
        check(symbol_uses(userspace_objects(tree / directory / '.build')))
