#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# AREA.sh [--full] [--without-faults] [REGEX...]
#
# Each entry of TEST_PROGS is a link to this script, which runs that area's
# tests on this machine. guest/__main__.py lists the areas.

ksft_skip=4
python=/usr/bin/python3
[ -x $python ] || python=python3

if ! $python -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2> /dev/null; then
	printf 'KTAP version 1\n1..0 # SKIP the tests need Python 3.9 or later\n'
	exit $ksft_skip
fi

area=$(basename "$0" .sh)
cd "$(dirname "$0")" || exit
# An installed copy keeps the layout of the source tree below this directory.
[ -d guest ] || cd selftests || exit
exec $python -B -m guest --area "$area" "$@"
