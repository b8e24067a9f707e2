# SPDX-License-Identifier: GPL-2.0
---
# The command that merges the reports. The hosts' files follow it.
rdmafault_merge:
  - "{{ rdmafault_build }}/userspace/rdmafault"
  - scenario
  - report
  - --hosts={{ ansible_play_hosts_all | join(',') }}
  - --report={{ rdmafault_reports }}/report.json
  - --junit={{ rdmafault_reports }}/junit.xml
