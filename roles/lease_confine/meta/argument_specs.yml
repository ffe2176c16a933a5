---
argument_specs:
  main:
    short_description: Kernel-enforced leases on a bench's cables and devices
    description: Each variable is an option of M(benchlease.confine.lease_confine_setup), which has the details.
    author: The benchlease.confine maintainers
    options:
      lease_confine_state:
        description: V(detached) takes the guard off, and V(absent) removes everything.
        type: str
        choices: [present, detached, absent]
        default: present
      lease_confine_targets:
        description: What can be leased, by name. If it is left out, the bench keeps its targets.
        type: dict
      lease_confine_users:
        description: Who may take leases, as user names or C(%group).
        type: list
        elements: raw
        default: []
      lease_confine_admins:
        description: Who may also end others' leases, drain targets and jump the queue.
        type: list
        elements: raw
        default: []
      lease_confine_require_kernel:
        description: Fail where the guard can't be attached.
        type: bool
        default: true
      lease_confine_attach_cgroup:
        description: Guard only the processes in this cgroup.
        type: str
        default: /
      lease_confine_exempt_units:
        description: System services that are never denied.
        type: list
        elements: raw
        default:
          - systemd-udevd.service
          - nvidia-persistenced.service
          - nvidia-cdi-refresh.service
          - nvidia-fabricmanager.service
          - nvidia-dcgm.service
      lease_confine_exempt_containers:
        description: Containers, by name, that are never denied, reported or evicted.
        type: list
        elements: raw
        default: []
      lease_confine_exempt_programs:
        description: Programs, by their full paths, that are never in a lease's way.
        type: list
        elements: raw
        default: []
      lease_confine_max_targets:
        description: By tag, how many targets with that tag one user may hold at once.
        type: dict
        default: {}
      lease_confine_admittable_units:
        description: System services that any holder may admit.
        type: list
        elements: raw
        default: []
      lease_confine_max_duration:
        description: The longest that a lease may last, such as V(8h).
        type: str
      lease_confine_grace:
        description: The time from SIGTERM to SIGKILL when a lease ends.
        type: str
        default: 10s
      lease_confine_force:
        description: Go on although a lease would end or lose the guard.
        type: bool
        default: false
