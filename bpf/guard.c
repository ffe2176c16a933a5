// SPDX-License-Identifier: GPL-3.0-or-later
// The lease guard: runs on every open of a device node, and answers 1 (allow) or 0 (EPERM).
// Written for BCC. After a change, run bpf/compile.py.
//
// Without HAS_TASK_HELPERS it loads on kernels before 6.1. There it knows only a process's own cgroup, and records
// neither pid nor name.

#include <uapi/linux/bpf.h>

#define MAX_CGROUP_DEPTH 64
#define EXEMPT 0 // Its members may open the nodes of any lease.

struct node {
    u32 type; // BPF_DEVCG_DEV_BLOCK or BPF_DEVCG_DEV_CHAR
    u32 major;
    u32 minor;
};

struct member {
    u64 lease;
    u64 cgroup;
};

// The pid isn't in the key, so that a loop of short processes takes one entry and not all.
struct denial {
    struct node node;
    u32 uid;
    u64 cgroup;
    u64 lease;
    char name[16];
};

struct tally {
    u64 last; // CLOCK_BOOTTIME
    u32 count;
    u32 pid;
};

BPF_HASH(nodes, struct node, u64, 4096);    // to the lease that holds the node
BPF_HASH(members, struct member, u8, 4096); // a set
BPF_TABLE("lru_hash", struct denial, struct tally, denials, 1024);

static __always_inline int admits(u64 lease, u64 cgroup)
{
    struct member member = {lease, cgroup};
    if (members.lookup(&member))
        return 1;
    member.lease = EXEMPT;
    return !!members.lookup(&member);
}

int guard(struct bpf_cgroup_dev_ctx *ctx)
{
    // Container runtimes make nodes that they never open.
    if (!(ctx->access_type >> 16 & (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE)))
        return 1;

    struct node node = {ctx->access_type & 0xffff, ctx->major, ctx->minor};
    u64 *holder = nodes.lookup(&node);
    if (!holder)
        return 1;

    struct denial denial = {node, bpf_get_current_uid_gid(), bpf_get_current_cgroup_id(), *holder};
    if (admits(denial.lease, denial.cgroup))
        return 1;
    struct tally tally = {bpf_ktime_get_boot_ns(), 1};

#ifdef HAS_TASK_HELPERS
    // Any ancestor will do, so a holder may make cgroups of its own.
#pragma nounroll
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        u64 ancestor = bpf_get_current_ancestor_cgroup_id(level);
        if (!ancestor)
            break;
        if (admits(denial.lease, ancestor))
            return 1;
    }
    bpf_get_current_comm(denial.name, sizeof(denial.name));
    tally.pid = bpf_get_current_pid_tgid() >> 32;
#endif

    struct tally *earlier = denials.lookup(&denial);
    if (earlier)
        tally.count += earlier->count;
    denials.update(&denial, &tally);
    return 0;
}
