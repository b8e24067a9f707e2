# SPDX-License-Identifier: GPL-2.0
"""The tests that run on the machine itself. None loads a module there."""

import sys

from lib import ktap

GROUPS = {'lint': ('lint',), 'full': ('long',),
          'tools': ('captures', 'controller', 'kunit', 'lab', 'decoders', 'sweep')}

sys.exit(ktap.run(ktap.load('host', GROUPS[sys.argv[1]], sys.argv[2:])))
