// SPDX-License-Identifier: GPL-3.0-or-later
// The lease guard: runs on every open of a device node, and answers 1 (allow) or 0 (EPERM).
// Written for BCC. After a change, run bpf/compile.py.

#include <uapi/linux/bpf.h>

#define MAX_CGROUP_DEPTH 64

struct node {
    u32 type; // BPF_DEVCG_DEV_BLOCK or BPF_DEVCG_DEV_CHAR
    u32 major;
    u32 minor;
};

struct member {
    u64 lease;
    u64 cgroup;
};

BPF_HASH(nodes, struct node, u64, 4096);    // to the lease that holds the node
BPF_HASH(members, struct member, u8, 4096); // a set

int guard(struct bpf_cgroup_dev_ctx *ctx)
{
    // Container runtimes make nodes that they never open.
    if (!(ctx->access_type >> 16 & (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE)))
        return 1;

    struct node node = {ctx->access_type & 0xffff, ctx->major, ctx->minor};
    u64 *lease = nodes.lookup(&node);
    if (!lease)
        return 1;

    // Any ancestor will do, so a holder may make cgroups of its own.
    struct member member = {*lease, 0};
#pragma nounroll
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        member.cgroup = bpf_get_current_ancestor_cgroup_id(level);
        if (!member.cgroup)
            break;
        if (members.lookup(&member))
            return 1;
    }
    return 0;
}
