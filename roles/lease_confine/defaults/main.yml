---
lease_confine_state: present
lease_confine_targets: null
lease_confine_users: []
lease_confine_admins: []
lease_confine_require_kernel: true
lease_confine_attach_cgroup: /
lease_confine_exempt_units:
  - systemd-udevd.service
  - nvidia-persistenced.service
  - nvidia-cdi-refresh.service
  - nvidia-fabricmanager.service
  - nvidia-dcgm.service
lease_confine_exempt_containers: []
lease_confine_exempt_programs: []
lease_confine_max_targets: {}
lease_confine_admittable_units: []
lease_confine_max_duration: null
lease_confine_grace: 10s
lease_confine_force: false
