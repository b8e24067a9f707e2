# SPDX-License-Identifier: GPL-2.0
"""This package builds hosts and switches inside the lab's guest. See Documentation/lab.md."""
