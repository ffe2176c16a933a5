---
benchlease_results: >-
  {{ dict(ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars, 'benchlease_info'))) }}
