//! Two NCCL ranks on one GPU. It takes them for two machines, and goes over loopback.

pub(crate) fn variables(rank: usize) -> [(&'static str, &'static str); 6] {
    [
        ("NCCL_HOSTID", ["first", "second"][rank]),
        ("NCCL_SOCKET_IFNAME", "lo"),
        ("NCCL_IB_DISABLE", "1"),
        ("NCCL_P2P_DISABLE", "1"),
        ("NCCL_SHM_DISABLE", "1"),
        ("NCCL_RAS_ENABLE", "0"),
    ]
}
