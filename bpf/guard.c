// SPDX-License-Identifier: GPL-3.0-or-later
// The lease guard: runs on every open of a device node, and on every connect and bind. It answers 1 (allow) or
// 0 (EPERM). Written for BCC. After a change, run bpf/compile.py.
//
// A lease's bind of a private port is moved to a spare port, which is that lease's alone, and its connects follow.
// Addresses stay as they are, so the kernel's own rules for wildcards and IPV6_V6ONLY apply.
//
// Without HAS_TASK_HELPERS it loads on kernels before 6.1. There it knows only a process's own cgroup, and records
// neither pid nor name.

#include <uapi/linux/bpf.h>

#define MAX_CGROUP_DEPTH 64
#define EXEMPT 0      // Its members may open the nodes of any lease.
#define UNLEASED ~1ULL // Its nodes are open to all but its members, who have leased others.
#define HUB (1ULL << 63) // From here up, a holder is no lease.
#define TCP_PORT 3
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define AF_INET6 10
#define FIRST_NETWORK ~0ULL // For kernels that don't tell a program outside what its network's cookie is.
#define FIRST_SPARE 62200   // Above the ports that the kernel gives out by default.
#define SPARES 1000
#define SPARE_ATTEMPTS 32
#define MAX_NESTING 8
#define LATEST 0 // In place of a lease: whichever bound the port last.
#define MAPPED __builtin_bswap32(0xffff)
#define LOOPBACK4 __builtin_bswap32(0x7f000001)
#define LOOPBACK6 __builtin_bswap32(1)

enum role { ORDINARY, PRIVATE, SPARE, NO_SPARE }; // The last is only for denials.
enum membership { STRANGER, IS_EXEMPT, MEMBER };

struct node {
    u32 type;  // BPF_DEVCG_DEV_BLOCK, BPF_DEVCG_DEV_CHAR or TCP_PORT
    u32 major; // or the port
    u32 minor; // or its role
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

struct roles {
    u8 of[65536];
};

// Those that a cgroup is in, the innermost first.
struct leases {
    u64 ids[MAX_NESTING];
};

struct port {
    u64 owner; // A lease or a list.
    u64 number;
};

BPF_HASH(addresses, struct address, u8, 4096); // a set
BPF_HASH(nodes, struct node, u64, 16384);      // to the lease that holds the node
BPF_HASH(members, struct member, u8, 16384);  // a set
BPF_TABLE("lru_hash", struct denial, struct tally, denials, 1024);
BPF_TABLE("lru_hash", u64, u64, opens, 8192); // by lease: when it last opened its hardware
BPF_ARRAY(roles, struct roles, 1);
BPF_F_TABLE("hash", u64, struct leases, homes, 16384, BPF_F_NO_PREALLOC);    // by cgroup
BPF_F_TABLE("hash", u64, u64, port_lists, 4096, BPF_F_NO_PREALLOC);          // by lease; most share one list
BPF_F_TABLE("hash", struct port, u8, listed_ports, 65536, BPF_F_NO_PREALLOC); // a set
// The programs write these two, and each guard hands them on to the next.
BPF_HASH(spares, struct port, u32, 2 * SPARES); // to where a lease's port has moved
BPF_HASH(origins, u32, struct port, SPARES);    // the reverse

static __always_inline int listing(u64 lease, u64 cgroup)
{
    struct member member = {lease, cgroup};
    if (members.lookup(&member))
        return MEMBER;
    member.lease = EXEMPT;
    return lease != UNLEASED && members.lookup(&member) ? IS_EXEMPT : STRANGER;
}

static __always_inline int membership(u64 lease, u64 cgroup)
{
    int found = listing(lease, cgroup);
    if (found)
        return found;
#ifdef HAS_TASK_HELPERS
    // Any ancestor will do, so a holder may make cgroups of its own.
#pragma nounroll
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        u64 ancestor = bpf_get_current_ancestor_cgroup_id(level);
        if (!ancestor)
            break;
        found = listing(lease, ancestor);
        if (found)
            return found;
    }
#endif
    return STRANGER;
}

static __always_inline int refuse(struct node node, u64 lease)
{
    struct denial denial = {node, bpf_get_current_uid_gid(), bpf_get_current_cgroup_id(), lease};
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

static __always_inline int judge(struct node node, u64 lease)
{
    int found = membership(lease, bpf_get_current_cgroup_id());
    if ((found != STRANGER) == (lease == UNLEASED))
        return refuse(node, lease);
    if (found == MEMBER && lease < HUB) {
        u64 now = bpf_ktime_get_boot_ns(), *last = opens.lookup(&lease);
        if (last)
            *last = now;
        else
            opens.update(&lease, &now);
    }
    return 1;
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

static __always_inline int is_ipv4(struct address *address)
{
    return !address->ip[0] && !address->ip[1] && address->ip[2] == MAPPED;
}

// The wildcard counts, since a connect to it goes there.
static __always_inline int is_loopback(struct address *address)
{
    u32 *ip = address->ip;
    if (is_ipv4(address))
        return !ip[3] || (ip[3] & 0xff) == 127;
    return !ip[0] && !ip[1] && !ip[2] && (!ip[3] || ip[3] == LOOPBACK6);
}

static __always_inline int is_benchs(struct bpf_sock_addr *ctx, struct address *address)
{
    return is_loopback(address) ? is_in_benchs_network(ctx) : addresses.lookup(address) != 0;
}

static __always_inline u32 role_of(u16 port)
{
    int only = 0;
    struct roles *all = roles.lookup(&only);
    u64 index = port;
    asm volatile("%0 &= 0xffff" : "+r"(index)); // A bound that the compiler can't drop, for the verifier.
    return all ? all->of[index] : ORDINARY;
}

static __always_inline int listens_at(struct bpf_sock_addr *ctx, struct address *address, u32 port)
{
    struct bpf_sock_tuple tuple = {};
    struct bpf_sock *listener;
    if (is_ipv4(address)) {
        tuple.ipv4.saddr = tuple.ipv4.daddr = address->ip[3] ?: LOOPBACK4;
        tuple.ipv4.dport = __builtin_bswap16(port);
        listener = bpf_sk_lookup_tcp(ctx, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
    } else {
        __builtin_memcpy(tuple.ipv6.daddr, address->ip, sizeof(address->ip));
        if (is_loopback(address))
            tuple.ipv6.daddr[3] = LOOPBACK6;
        __builtin_memcpy(tuple.ipv6.saddr, tuple.ipv6.daddr, sizeof(address->ip));
        tuple.ipv6.dport = __builtin_bswap16(port);
        listener = bpf_sk_lookup_tcp(ctx, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
    }
    if (!listener)
        return 0;
    bpf_sk_release(listener);
    return 1;
}

static __always_inline int listens_on_loopback(struct bpf_sock_addr *ctx, u32 port)
{
    struct address ipv4 = {0, {0, 0, MAPPED}}, ipv6 = {};
    return listens_at(ctx, &ipv4, port) || listens_at(ctx, &ipv6, port);
}

static __always_inline struct leases *own_leases(void)
{
    u64 home = bpf_get_current_cgroup_id();
#ifdef HAS_TASK_HELPERS
#pragma nounroll
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        u64 ancestor = bpf_get_current_ancestor_cgroup_id(level);
        if (!ancestor)
            break;
        if (homes.lookup(&ancestor))
            home = ancestor;
    }
#endif
    return homes.lookup(&home);
}

// The innermost lease to which the port is private, or 0.
static __always_inline u64 lease_for(struct leases *own, u32 port)
{
#pragma unroll
    for (int index = 0; index < MAX_NESTING; index++) {
        u64 lease = own->ids[index], *list = port_lists.lookup(&lease);
        if (!list)
            continue;
        struct port listed = {*list, port};
        if (listed_ports.lookup(&listed))
            return lease;
    }
    return 0;
}

static __always_inline void take_spare(struct bpf_sock_addr *ctx, struct port *wanted)
{
#pragma nounroll
    for (int attempt = 0; attempt < SPARE_ATTEMPTS; attempt++) {
        u32 spare = FIRST_SPARE + bpf_get_prandom_u32() % SPARES;
        if (role_of(spare) != SPARE || listens_on_loopback(ctx, spare) || origins.insert(&spare, wanted))
            continue;
        if (spares.insert(wanted, &spare)) // Another of the lease's processes was faster.
            origins.delete(&spare);
        return;
    }
}

static __always_inline int bind_private(struct bpf_sock_addr *ctx, u32 port)
{
    struct leases *own = own_leases();
    struct port wanted = {own ? lease_for(own, port) : 0, port};
    if (!wanted.owner)
        return 1;
    if (!spares.lookup(&wanted))
        take_spare(ctx, &wanted);
    u32 *spare = spares.lookup(&wanted);
    if (!spare)
        return refuse((struct node){TCP_PORT, port, NO_SPARE}, wanted.owner);
    ctx->user_port = __builtin_bswap16(*spare);
    wanted.owner = LATEST;
    spares.update(&wanted, spare);
    return 1;
}

// Where the bench has no service on the port, the kernel refuses the connect. This keeps the reason for `why`.
static __always_inline void note_outsider(struct bpf_sock_addr *ctx, struct address *to, u32 port)
{
    struct port latest = {LATEST, port};
    u32 *spare = spares.lookup(&latest);
    if (!spare || listens_at(ctx, to, port))
        return;
    struct port *origin = origins.lookup(spare);
    if (!origin || origin->number != port)
        return;
    u64 lease = origin->owner;
    if (port_lists.lookup(&lease) || listens_at(ctx, to, *spare))
        refuse((struct node){TCP_PORT, port, PRIVATE}, lease);
}

static __always_inline void connect_private(struct bpf_sock_addr *ctx, struct address *to, u32 port)
{
    struct leases *own = own_leases();
    if (own) {
#pragma nounroll
        for (int index = 0; index < MAX_NESTING; index++) {
            struct port wanted = {own->ids[index], port};
            if (!wanted.owner)
                break;
            u32 *spare = spares.lookup(&wanted);
            // Either loopback will do, or an outsider on ::1 would catch the clients of "localhost".
            if (spare && (listens_on_loopback(ctx, *spare) || listens_at(ctx, to, *spare))) {
                ctx->user_port = __builtin_bswap16(*spare);
                return;
            }
        }
        if (lease_for(own, port)) // It may be waiting for its own server.
            return;
    }
    note_outsider(ctx, to, port);
}

static __always_inline int use_port(struct bpf_sock_addr *ctx, struct address *to, int is_bind)
{
    if (ctx->type != SOCK_STREAM)
        return 1;
    u32 port = __builtin_bswap16(ctx->user_port), role = role_of(port);
    struct node node = {TCP_PORT, port, ORDINARY};
    u64 lease, *holder = nodes.lookup(&node);
    if ((!holder && role == ORDINARY) || !is_benchs(ctx, to))
        return 1;

    if (holder) {
        lease = *holder;
    } else if (!is_in_benchs_network(ctx)) {
        return 1;
    } else if (role == PRIVATE) {
        if (is_bind)
            return bind_private(ctx, port);
        connect_private(ctx, to, port);
        return 1;
    } else {
        u32 spare = port;
        struct port *origin = origins.lookup(&spare);
        lease = origin ? origin->owner : 0;
        // That is how the keeper learns whether an ended lease has left a socket there.
        if (is_bind && !(u32)bpf_get_current_uid_gid() && !port_lists.lookup(&lease))
            return 1;
        // Nobody may lie in wait for a lease's server, with a bound socket or with a SYN that is sent again.
        if (!origin)
            return !is_bind && listens_at(ctx, to, port) ? 1 : refuse((struct node){TCP_PORT, port, SPARE}, 0);
        node = (struct node){TCP_PORT, origin->number, PRIVATE};
    }
    return judge(node, lease);
}

int connect4(struct bpf_sock_addr *ctx)
{
    struct address to = {0, {0, 0, MAPPED, ctx->user_ip4}};
    return use_port(ctx, &to, 0);
}

int connect6(struct bpf_sock_addr *ctx)
{
    struct address to = {0, {ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2], ctx->user_ip6[3]}};
    return use_port(ctx, &to, 0);
}

// On whichever address.
int bind(struct bpf_sock_addr *ctx)
{
    struct address any = {};
    return use_port(ctx, &any, 1);
}

// getsockname and getpeername tell the port that was asked for.
static __always_inline int name(struct bpf_sock_addr *ctx, struct address *address)
{
    u32 spare = __builtin_bswap16(ctx->user_port);
    if (spare < FIRST_SPARE || ctx->type != SOCK_STREAM)
        return 1;
    struct port *origin = origins.lookup(&spare);
    if (origin && is_benchs(ctx, address))
        ctx->user_port = __builtin_bswap16(origin->number);
    return 1;
}

int name4(struct bpf_sock_addr *ctx)
{
    struct address address = {0, {0, 0, MAPPED, ctx->user_ip4}};
    return name(ctx, &address);
}

int name6(struct bpf_sock_addr *ctx)
{
    struct address address = {0, {ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2], ctx->user_ip6[3]}};
    return name(ctx, &address);
}

// Runs when the bench's network looks for a listener. A lease's is found only for a connect that was judged above,
// and so not for another host or a container.
int arrive(struct bpf_sk_lookup *ctx)
{
    u32 spare = ctx->local_port;
    if (spare < FIRST_SPARE || ctx->protocol != IPPROTO_TCP || !origins.lookup(&spare))
        return SK_PASS;
    struct address from = {0, {0, 0, MAPPED, ctx->remote_ip4}}, to = {0, {0, 0, MAPPED, ctx->local_ip4}};
    if (ctx->family == AF_INET6) {
        from = (struct address){0, {ctx->remote_ip6[0], ctx->remote_ip6[1], ctx->remote_ip6[2], ctx->remote_ip6[3]}};
        to = (struct address){0, {ctx->local_ip6[0], ctx->local_ip6[1], ctx->local_ip6[2], ctx->local_ip6[3]}};
    }
    int is_local = (is_loopback(&from) || addresses.lookup(&from)) && (is_loopback(&to) || addresses.lookup(&to));
    return is_local ? SK_PASS : SK_DROP;
}
