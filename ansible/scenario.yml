# SPDX-License-Identifier: GPL-2.0
#
#   ansible-playbook -i INVENTORY ansible/scenario.yml -e rdmafault_hosts=staging \
#       -e '{"rdmafault_scenario": "flapping-link", "rdmafault_selectors": "comm my-server"}'
#
# roles/rdmafault/defaults/main.yml has the other variables.
---
- name: Run one scenario on a group of hosts
  hosts: "{{ rdmafault_hosts }}"
  gather_facts: false
  become: true
  roles:
    - rdmafault
