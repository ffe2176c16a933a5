#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_gpu_sandbox
short_description: Run a container that Landlock confines to its CDI devices
version_added: 0.1.0
description:
  - At every start, a supervisor inside the container reads the CDI specs, sets groups and user, drops all
    capabilities, applies Landlock, and starts the workload. If any of that fails, the workload doesn't run.
  - The task fails if the workload crashes within half a second of its start, or is in a restart loop.
  - A change of the options or of the image replaces the container. If the new one fails, the old one stays.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
  - benchlease.confine.common.connection
  - benchlease.confine.common.policy
requirements:
  - The Docker SDK for Python, and PyYAML with its libyaml extension
  - Linux with Landlock, and for devices Docker 25 or later with CDI on, or Podman
attributes:
  check_mode:
    description: >-
      Reports what would change. It can't tell whether the supervisor would accept the devices, or a target be free.
    support: full
  diff_mode:
    description: Shows the options before and after and why it is replaced, without the values in O(env).
    support: full
options:
  name:
    description: The container's name. A container that this module didn't make is never touched.
    type: str
    required: true
  image:
    description: Any image; it needs no Python and no libc. Required, except to stop or remove a sandbox as it is.
    type: str
  state:
    description: V(present) leaves a sandbox running or stopped, as it is.
    type: str
    choices: [started, stopped, present, absent]
    default: started
  cdi_devices:
    description: Device IDs, as C(vendor/class=name).
    type: list
    elements: str
    default: []
  lease:
    description:
      - Lease targets of this bench for as long as the container runs or restarts, and add their CDI IDs.
      - It needs the role C(lease_confine), Linux 6.1, and the daemon of the task's own host.
    type: dict
    suboptions:
      targets:
        description: The targets, all or nothing.
        type: list
        elements: str
        default: []
      tag:
        description: Any targets with this tag, instead.
        type: str
      count:
        description: How many of those.
        type: int
        default: 1
      purpose:
        description: Tells others what it is for.
        type: str
        default: ""
      wait:
        description: Queue for the targets if they are busy, instead of failing.
        type: bool
        default: false
      timeout:
        description: Queue for at most this long, such as V(30m). It implies C(wait).
        type: str
  spec_dirs:
    description: With Podman and devices, its C(cdi_spec_dirs), which it doesn't report. Docker reports its own.
    type: list
    elements: str
  cuda_compat:
    description:
      - Also let the workload write existing files under /proc, read /sys and use /dev/shm, as CUDA needs to.
      - V(auto) does so for C(nvidia.com/) devices.
    type: str
    choices: [auto, "on", "off"]
    default: auto
  rocm_compat:
    description:
      - Also let the workload read ROCm's topology in /sys and use /dev/shm.
      - V(auto) does so for C(amd.com/) devices.
    type: str
    choices: [auto, "on", "off"]
    default: auto
  command:
    description: A list of words, or text that is split as a shell would.
    type: raw
  entrypoint:
    description: Replaces the image's entrypoint, and its command too.
    type: list
    elements: str
  env:
    description: Variables for the workload. Values must be text.
    type: dict
    default: {}
  user:
    description: C(USER) or C(USER:GROUP), by name or number. By default the image's user, or 65534 if that is root.
    type: str
  groups:
    description: More groups, by name or number.
    type: list
    elements: str
    default: []
  working_dir:
    description: The workload's directory, which it may read and write, as far as the file modes allow.
    type: str
  mounts:
    description: More mounts, each granted as it is mounted.
    type: list
    elements: dict
    default: []
    suboptions:
      type:
        description: The kind of mount.
        type: str
        choices: [bind, volume, tmpfs]
        default: volume
      source:
        description: A path on the daemon's host, or a volume's name.
        type: str
      target:
        description: The path in the container.
        type: str
        required: true
      read_only:
        description: Mount and grant it read-only.
        type: bool
        default: false
      tmpfs_size:
        description: The size of a tmpfs, such as V(64M).
        type: bytes
      tmpfs_mode:
        description: The mode of a tmpfs, as octal text. By default V("1777").
        type: raw
  tmpfs:
    description: More tmpfs mounts, as C(PATH) or C(PATH:OPTIONS). The mode is 1777 unless the options have one.
    type: list
    elements: str
    default: []
  labels:
    description: Labels for the container.
    type: dict
    default: {}
  network_mode:
    description: As in Docker. By default there is no network.
    type: str
    default: none
  published_ports:
    description: Ports to publish, as the text C([[ADDRESS:]HOST_PORT:]PORT[/udp]). They need a O(network_mode).
    type: list
    elements: raw
    default: []
    aliases: [ports]
  memory:
    description:
      - The memory limit, such as V(16G). V(0) is no limit.
      - By default three quarters of the host's memory, or all but 16 GiB if that is more, and no swap.
      - As with O(cpus) and O(pids_limit), the task fails if the daemon can't enforce a limit that you set.
    type: bytes
  cpus:
    description: How many processors' time it may use, such as V(1.5).
    type: float
  pids_limit:
    description:
      - How many processes and threads it may have. V(-1) is no limit.
      - By default 16384, or on a host with less than 8 GiB, 2048 for each GiB.
    type: int
  ulimits:
    description: Resource limits, as C(NAME:SOFT[:HARD]), such as V(memlock:-1).
    type: list
    elements: str
    default: []
  interactive:
    description: Keep standard input open, for C(docker attach).
    type: bool
    default: false
  tty:
    description: Give the workload a terminal.
    type: bool
    default: false
  shm_size:
    description: The size of /dev/shm, such as V(2G). By default half of O(memory). Only what is used counts as memory.
    type: bytes
  log_size:
    description:
      - How much of its output the daemon keeps, if the daemon logs to JSON files. V(0) leaves that to the daemon.
    type: bytes
    default: 104857600
  init:
    description:
      - Keep a process as PID 1 that reaps orphans and passes signals on. It is confined as the workload is.
      - With V(false), the workload is PID 1.
    type: bool
    default: true
  read_only:
    description: Mount the root file system read-only.
    type: bool
    default: false
  restart_policy:
    description: >-
      As in Docker. The supervisor runs again at each restart. With devices, coming back after a reboot needs the role
      C(gpu_sandbox_host) on the daemon's host.
    type: str
    choices: ["no", on-failure, always, unless-stopped]
    default: "no"
  pull:
    description: When to pull the image. V(true) is V(always), and V(false) is V(missing).
    type: raw
    choices: [missing, always, never, true, false]
    default: missing
  recreate:
    description: Replace the container even if nothing has changed.
    type: bool
    default: false
  detach:
    description: With V(false), wait for the workload, and fail unless it exits 0.
    type: bool
    default: true
  cleanup:
    description: With O(detach=false), remove the container and its anonymous volumes afterwards.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Run an untrusted job on the first GPU
  benchlease.confine.docker_gpu_sandbox:
    name: trainer
    image: pytorch/pytorch
    command: [python, /job/train.py]
    cdi_devices: [nvidia.com/gpu=0]
    mounts:
      - {type: bind, source: /srv/job, target: /job}
    memory: 32G
  become: true

- name: Run one job on another host's daemon, and wait for it
  benchlease.confine.docker_gpu_sandbox:
    name: smoke
    image: pytorch/pytorch
    command: nvidia-smi
    cdi_devices: [nvidia.com/gpu=all]
    detach: false
    cleanup: true
    docker_host: ssh://ci@gpu1.example.org
"""

RETURN = r"""
container:
  description: What the daemon reports of the container.
  type: dict
  returned: unless O(state=absent)
leases:
  description: The leases that it holds now, each with its C(targets).
  type: list
  elements: dict
  returned: success
limits:
  description:
    - The limits in force, as C(memory), C(shm_size) and C(log_size) in bytes, C(pids_limit) and C(cpus).
    - Each is null where there is none, as for a default that the daemon can't enforce.
  type: dict
  returned: when O(image) is set, unless O(state=absent) or in check mode
replaced_because:
  description: The options that differ from the old sandbox's, if it was replaced. A changed variable is C(env.NAME).
  type: list
  elements: str
  returned: when O(image) is set, unless O(state=absent)
rules:
  description: Every Landlock rule, with C(path), C(access) and C(origin).
  type: list
  elements: dict
  returned: when the sandbox runs, or ran in this task
additional_gids:
  description: The groups that the CDI specs added, or that their nodes need.
  type: list
  elements: int
  returned: when the sandbox runs, or ran in this task
device_groups:
  description: Each of those as C(gid) and C(origin), which is C(cdi:FILE) or C(node:PATH).
  type: list
  elements: dict
  returned: when the sandbox runs, or ran in this task
landlock_features:
  description:
    - Whether the kernel enforces each of C(refer), C(truncate), C(ioctl_dev), C(resolve_unix), C(abstract_unix_socket)
      and C(signal). Each was tried, since RV(landlock_abi) can promise more.
  type: dict
  returned: when the sandbox runs, or ran in this task
landlock_abi:
  description: The kernel's Landlock version.
  type: int
  returned: when the sandbox runs, or ran in this task
status:
  description: The workload's exit status.
  type: int
  returned: when O(detach=false), or the workload has crashed
output:
  description: The last megabyte of what the workload printed.
  type: str
  returned: with RV(status)
truncated:
  description: Whether it printed more than RV(output) has.
  type: bool
  returned: with RV(status)
"""

from typing import TYPE_CHECKING, Any

from ..module_utils._benchlease.sandbox.task_options import OPTIONS
from ..module_utils._docker_module import CONNECTION_OPTIONS, DockerModule
from ..module_utils._module import finish

if TYPE_CHECKING:
    # Ansible ships only the files that import statements reach, and these are what runs in the container.
    from ..module_utils._benchlease.sandbox.supervisor import start, visit  # noqa: F401

ARGUMENT_SPEC = {**OPTIONS, **CONNECTION_OPTIONS}


def _converge(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    # Imported here, so that a missing Docker SDK is an error with a hint.
    from ..module_utils._benchlease.sandbox.driver.converge import converge

    return converge(options, check_mode)


def main() -> None:
    needs_image = [("state", state, ["image"]) for state in ("started", "present")]
    module = DockerModule(ARGUMENT_SPEC, required_if=needs_image, supports_check_mode=True)
    finish(module, lambda: _converge(module.params, module.check_mode))


if __name__ == "__main__":
    main()
