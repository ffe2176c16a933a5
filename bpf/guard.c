// SPDX-License-Identifier: GPL-3.0-or-later
// The lease guard: runs on every open of a device node, and on every connect and bind. It answers 1 (allow) or
// 0 (EPERM). Written for BCC. After a change, run bpf/compile.py.
//
// Without HAS_TASK_HELPERS it loads on kernels before 6.1. There it knows only a process's own cgroup, and records
// neither pid nor name.

#include <uapi/linux/bpf.h>

#define MAX_CGROUP_DEPTH 64
#define EXEMPT 0      // Its members may open the nodes of any lease.
#define UNLEASED ~1ULL // Its nodes are open to all but its members, who have leased others.
#define TCP_PORT 3
#define SOCK_STREAM 1
#define FIRST_NETWORK ~0ULL // For kernels that don't tell a program outside what its network's cookie is.

struct node {
    u32 type;  // BPF_DEVCG_DEV_BLOCK, BPF_DEVCG_DEV_CHAR or TCP_PORT
    u32 major; // or the port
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

// One of the bench's IPv6 or mapped IPv4 addresses, or else its network namespace.
struct address {
    u64 network;
    u32 ip[4];
};

BPF_HASH(addresses, struct address, u8, 4096); // a set
BPF_HASH(nodes, struct node, u64, 16384);      // to the lease that holds the node
BPF_HASH(members, struct member, u8, 16384);  // a set
BPF_TABLE("lru_hash", struct denial, struct tally, denials, 1024);

static __always_inline int is_listed(u64 lease, u64 cgroup)
{
    struct member member = {lease, cgroup};
    if (members.lookup(&member))
        return 1;
    member.lease = EXEMPT;
    return lease != UNLEASED && members.lookup(&member);
}

static __always_inline int is_member(u64 lease, u64 cgroup)
{
    if (is_listed(lease, cgroup))
        return 1;
#ifdef HAS_TASK_HELPERS
    // Any ancestor will do, so a holder may make cgroups of its own.
#pragma nounroll
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        u64 ancestor = bpf_get_current_ancestor_cgroup_id(level);
        if (!ancestor)
            break;
        if (is_listed(lease, ancestor))
            return 1;
    }
#endif
    return 0;
}

static __always_inline int judge(struct node node, u64 lease)
{
    struct denial denial = {node, bpf_get_current_uid_gid(), bpf_get_current_cgroup_id(), lease};
    if (is_member(lease, denial.cgroup) != (lease == UNLEASED))
        return 1;

    struct tally tally = {bpf_ktime_get_boot_ns(), 1};
#ifdef HAS_TASK_HELPERS
    bpf_get_current_comm(denial.name, sizeof(denial.name));
    tally.pid = bpf_get_current_pid_tgid() >> 32;
#endif
    struct tally *earlier = denials.lookup(&denial);
    if (earlier)
        tally.count += earlier->count;
    denials.update(&denial, &tally);
    return 0;
}

int device(struct bpf_cgroup_dev_ctx *ctx)
{
    // Container runtimes make nodes that they never open.
    if (!(ctx->access_type >> 16 & (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE)))
        return 1;
    struct node node = {ctx->access_type & 0xffff, ctx->major, ctx->minor};
    u64 *holder = nodes.lookup(&node);
    return holder ? judge(node, *holder) : 1;
}

// A container has a loopback and ports of its own, which are none of the bench's.
static __always_inline int is_in_benchs_network(struct bpf_sock_addr *ctx)
{
    struct address network = {bpf_get_netns_cookie(ctx)};
    if (addresses.lookup(&network))
        return 1;
    if (network.network != bpf_get_netns_cookie(0))
        return 0;
    network.network = FIRST_NETWORK;
    return addresses.lookup(&network) != 0;
}

static __always_inline int use_port(struct bpf_sock_addr *ctx, u32 a, u32 b, u32 c, u32 d)
{
    struct node node = {TCP_PORT, __builtin_bswap16(ctx->user_port), 0};
    u64 *holder = nodes.lookup(&node);
    if (!holder || ctx->type != SOCK_STREAM)
        return 1;
    u64 lease = *holder;

    int is_ipv4 = !a && !b && c == __builtin_bswap32(0xffff);
    int is_loopback = is_ipv4 ? !d || (d & 0xff) == 127 : !a && !b && !c && __builtin_bswap32(d) <= 1;
    struct address address = {0, {a, b, c, d}};
    if (is_loopback ? !is_in_benchs_network(ctx) : !addresses.lookup(&address))
        return 1;
    return judge(node, lease);
}

int connect4(struct bpf_sock_addr *ctx)
{
    return use_port(ctx, 0, 0, __builtin_bswap32(0xffff), ctx->user_ip4);
}

int connect6(struct bpf_sock_addr *ctx)
{
    return use_port(ctx, ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2], ctx->user_ip6[3]);
}

// On whichever address.
int bind(struct bpf_sock_addr *ctx)
{
    return use_port(ctx, 0, 0, 0, 0);
}
