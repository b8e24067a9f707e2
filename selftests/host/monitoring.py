# SPDX-License-Identifier: GPL-2.0
"""These tests check what top, watch, capture and export print before they need the module."""

from lib.ktap import contains, test
from lib.shell import rdmafault


@test()
def wrong_calls_are_named():
    for call, message in {
        'top': 'is for a terminal', 'top -i 1ms': 'at least 10ms', 'top psn 3': 'selects packets',
        'watch --rnr-rate -1': 'such as 0.5/s', 'watch --rnr-rate 1,5': "not '1,5'",
        'watch --rtt-rise 5ms': 'such as 50%', 'watch --retransmit-rate 1e99': 'takes a number',
        'watch --rtt-baseline 1ms': 'needs --rtt-rise', 'watch --exec': 'needs a value',
        'watch --paused 100%': 'below 100%', 'watch --paused 1s': 'such as 50%',
        'stat show --pfc --verbs': 'either',
        'export -i 1s': 'needs a file', 'export comm x': 'only with --per-qp',
        'export -j': 'stat show', 'export /': 'not a regular file',
        'capture': 'needs a file', 'capture link rxe0': 'needs a file',
        'capture x --snaplen 3': '--snaplen', 'capture x state frob': 'frob',
    }.items():
        contains(rdmafault(*call.split(), status=1).stderr, message)
