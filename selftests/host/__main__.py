# SPDX-License-Identifier: GPL-2.0
"""The tests that run on the machine itself. None loads a module there."""

import sys

from lib import ktap

FULL = tuple(name for name in ktap.modules_beside(__file__) if name.startswith('long'))
GROUPS = {'lint': ('lint',), 'full': FULL,
          'tools': ktap.modules_beside(__file__, but=('lint', *FULL))}

sys.exit(ktap.run(ktap.load('host', GROUPS[sys.argv[1]], sys.argv[2:])))
