# SPDX-License-Identifier: GPL-2.0
---
# A relative path on the control node starts from the directory in which the playbook was started.
rdmafault_pwd: "{{ lookup('env', 'PWD') }}"
rdmafault_report_dir: "{{ [rdmafault_pwd, rdmafault_reports | expanduser] | path_join }}"

# This command merges the reports. The hosts and the paths of their reports are appended to it.
rdmafault_merge:
  - "{{ rdmafault_built_files.rdmafault }}"
  - scenario
  - report
  - --report={{ rdmafault_report_dir }}/report.json
  - --junit={{ rdmafault_report_dir }}/junit.xml

# Each row has a variable, a pattern for its values, and that pattern in words.
rdmafault_limits:
  - [rdmafault_max_hosts, '[1-9][0-9]*|([1-9][0-9]?|100)%', 'a number of hosts from 1, or a share from 1% to 100%']
  - [rdmafault_canary, '[0-9]+', a number of hosts]
  - [rdmafault_pause, '[0-9]+', a whole number of seconds]
  - [rdmafault_health_interval, '[1-9][0-9]{0,5}', a whole number of seconds from 1 to 999999]
  - [rdmafault_health_timeout, '[1-9][0-9]{0,5}', a whole number of seconds from 1 to 999999]
  - [rdmafault_heartbeat_timeout, '[1-9][0-9]{1,3}', a whole number of seconds from 10 to 9999]
  - [rdmafault_seed, '[0-9]*', a whole number]
  - [rdmafault_prefix, '/.*', an absolute path]
rdmafault_bad_limits: >-
  {% set bad = [] -%}
  {% for name, pattern, words in rdmafault_limits if lookup('vars', name) | string is not match('(' ~ pattern ~ ')\Z') -%}
  {% set _ = bad.append("%s must be %s, not '%s'." % (name, words, lookup('vars', name))) -%}
  {% endfor -%}
  {{ bad }}

rdmafault_targets: >-
  {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('rdmafault_is_target')
     | map(attribute='inventory_hostname') | list }}
rdmafault_argv: "{{ ['--', 'sh', '-c', rdmafault_command] if rdmafault_command else [] }}"
rdmafault_scenario_file: >-
  {{ {'scenario/' ~ rdmafault_scenario | basename: [rdmafault_pwd, rdmafault_scenario] | path_join}
     if rdmafault_scenario is search('[./]') else {} }}

# A login may print other lines around the one from identify.sh.
rdmafault_system: "{{ (rdmafault_identity.stdout_lines | select('match', 'rdmafault-system ') | last).split() }}"
rdmafault_family: "{{ rdmafault_system[1] }}"
rdmafault_method: "{{ '' if not rdmafault_install | bool else 'packages' if rdmafault_package_dir else 'files' }}"

rdmafault_host_package_dir: "{{ [rdmafault_pwd, rdmafault_package_dir | expanduser, rdmafault_system[2] | basename] | path_join }}"
rdmafault_package_names: "{{ ['rdmafault-tools'] + (['rdmafault-dkms'] if rdmafault_module else []) }}"
# This has a list of files for each name. The digit leaves out packages of debug symbols.
rdmafault_found_packages: >-
  {% set found = [] -%}
  {% for name in rdmafault_package_names -%}
  {% set _ = found.append(query('fileglob', rdmafault_host_package_dir ~ '/' ~ name ~ '[-_][0-9]*.' ~ rdmafault_family)
                          if rdmafault_host_package_dir is directory else []) -%}
  {% endfor -%}
  {{ found }}

rdmafault_built_files:
  rdmafault: "{{ [rdmafault_pwd, rdmafault_build | expanduser, 'userspace/rdmafault'] | path_join }}"
  librdmafault.so: "{{ [rdmafault_pwd, rdmafault_build | expanduser, 'userspace/librdmafault.so'] | path_join }}"
rdmafault_installed_files: >-
  {{ {} if rdmafault_method == '' else
     dict(rdmafault_package_names | product(['.' ~ rdmafault_family]) | map('join')
          | zip(rdmafault_found_packages | flatten)) if rdmafault_method == 'packages' else
     rdmafault_built_files
     | combine({'rdmafault.ko': [rdmafault_pwd, rdmafault_module | expanduser] | path_join} if rdmafault_module else {}) }}
