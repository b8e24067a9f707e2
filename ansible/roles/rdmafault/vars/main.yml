# SPDX-License-Identifier: GPL-2.0
---
# This command merges the reports. The paths of the hosts' reports are appended to it.
rdmafault_merge:
  - "{{ rdmafault_build }}/userspace/rdmafault"
  - scenario
  - report
  - --hosts={{ ansible_play_hosts_all | join(',') }}
  - --report={{ rdmafault_reports }}/report.json
  - --junit={{ rdmafault_reports }}/junit.xml
