//! What threads do together, in one block of 64.

use super::table::Table;
use crate::common::devices;

type Combiner = fn(u32, u32) -> u32;

const THREADS: u32 = 64;

/// Each thread's number is `t`, and the value that it brings is `v`.
const VARIABLES: &str = "const int t = a, v = t * 37 % 11; int same;";

fn value(thread: u32) -> u32 {
    thread * 37 % 11
}

fn new_table(header: &str) -> Table {
    Table::new(header, VARIABLES, (0..THREADS).map(|thread| [f64::from(thread), 0.0, 0.0]))
}

/// The threads of the aligned group of `size` that `thread` is in.
fn group(thread: u32, size: u32) -> std::ops::Range<u32> {
    thread / size * size..thread / size * size + size
}

/// A bit for each thread that passes. A prime's remainder of it fits a double.
fn mask(threads: impl Iterator<Item = u32>, passes: impl Fn(u32) -> bool) -> u32 {
    let bits: u64 = threads.enumerate().map(|(rank, thread)| u64::from(passes(thread)) << rank).sum();
    (bits % 1_000_003) as u32
}

pub(super) fn warps(warp: u32) -> Table {
    let mut table = new_table("#include <hip/hip_fp16.h>");
    let mut add = |code: &str, reference: &dyn Fn(u32) -> u32| table.add(code, |[t, ..]| reference(t as u32));
    let width = warp.min(8);
    for (suffix, all) in [("", ""), ("_sync", "0xffffffff, "), ("_sync", "-1, "), ("_sync", "~0ull, ")] {
        add(&format!("__shfl{suffix}({all}a, 3, {width})"), &|t| group(t, width).start + 3 % width);
        add(&format!("__shfl_up{suffix}({all}t, 2)"), &|t| if t % warp < 2 { t } else { t - 2 });
        add(&format!("__shfl_down{suffix}({all}__half(t), 2)"), &|t| if t % warp + 2 < warp { t + 2 } else { t });
        add(&format!("__shfl_xor{suffix}({all}t, {})", warp / 2), &|t| t ^ (warp / 2));
        add(&format!("__ballot{suffix}({all}v > 4) % 1000003"), &|t| mask(group(t, warp), |other| value(other) > 4));
        add(&format!("!!__any{suffix}({all}t == 5)"), &|t| group(t, warp).contains(&5).into());
        add(&format!("!!__all{suffix}({all}t != 5)"), &|t| (!group(t, warp).contains(&5)).into());
        let peers = |t| mask(group(t, warp), |other| value(other) == value(t));
        add(&format!("__match_any{suffix}({all}v) % 1000003"), &peers);
        add(&format!("__popcll(__match_all{suffix}({all}t / 32, &same))"), &|_| if warp <= 32 { warp } else { 0 });
    }
    let reductions: [(&str, Combiner); 6] = [
        ("add", |a, b| a + b),
        ("min", u32::min),
        ("max", u32::max),
        ("and", |a, b| a & b),
        ("or", |a, b| a | b),
        ("xor", |a, b| a ^ b),
    ];
    for (name, combine) in reductions {
        add(&format!("__reduce_{name}_sync(0xffffffff, unsigned(v + t))"), &|t| {
            group(t, warp).map(|other| value(other) + other).reduce(combine).unwrap()
        });
    }
    add("__lane_id() < 3 ? __reduce_add_sync(7u, float(t)) : 0", &|t| {
        if t % warp < 3 { group(t, warp).take(3).sum() } else { 0 }
    });
    add("__syncwarp(), __syncwarp(0xffffffff), __popcll(__activemask()) + __lane_id()", &|t| warp + t % warp);
    add("__lanemask_lt() % 1000003", &|t| mask(group(t, warp), |other| other < t));
    add("__lanemask_eq() % 1000003", &|t| mask(group(t, warp), |other| other == t));
    add("__lanemask_gt() % 1000003", &|t| mask(group(t, warp), |other| other > t));
    add("sizeof(float[warpSize])", &|_| 4 * warp);
    add("__syncthreads(), __threadfence_block(), __threadfence_system(), __syncthreads_count(t % 4 == 0)", &|_| 16);
    add("!!__syncthreads_and(t < 63) + 2 * !!__syncthreads_or(t == 63)", &|_| 2);
    table
}

const GROUPS: &str = "#include <hip/hip_cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cooperative_groups/scan.h>
    namespace cg = cooperative_groups;
    #define BLOCK cg::this_thread_block()
    #define TILE cg::tiled_partition<16>(BLOCK)
    __device__ int reversed(cg::thread_group group, int t) {
        __shared__ int cells[64];
        cells[t] = t;
        group.sync();
        const int other = cells[t - 2 * group.thread_rank() + group.size() - 1];
        cg::sync(BLOCK);
        return other;
    }";

pub(super) fn groups(warp: u32) -> Table {
    let mut table = new_table(GROUPS);
    let mut add = |code: &str, reference: &dyn Fn(u32) -> u32| table.add(code, |[t, ..]| reference(t as u32));
    let tile = |t| group(t, 16);
    add("reversed(cg::thread_block(BLOCK), t)", &|t| 63 - t);
    add("reversed(cg::thread_block_tile<16>(TILE), t)", &|t| t ^ 15);
    add("reversed(cg::tiled_partition(BLOCK, 8), t)", &|t| t ^ 7);
    add("reversed(cg::tiled_partition(TILE, 4), t)", &|t| t ^ 3);
    add("BLOCK.thread_index().x + BLOCK.group_index().x + BLOCK.group_dim().x + BLOCK.dim_threads().y", &|t| t + 65);
    add("BLOCK.num_threads() + cg::group_size(TILE) + cg::this_thread().size()", &|_| 81);
    add("cg::grid_group(cg::this_grid()).thread_rank() + cg::this_grid().size()", &|t| t + 64);
    add("100 * TILE.meta_group_size() + TILE.meta_group_rank()", &|t| 400 + t / 16);
    add("cg::tiled_partition<4>(TILE).meta_group_rank()", &|t| t % 16 / 4);
    add("TILE.shfl(make_float4(0, 0, 0, t), 3).w", &|t| tile(t).start + 3);
    add("TILE.shfl_up(t, 3)", &|t| if t % 16 < 3 { t } else { t - 3 });
    add("TILE.shfl_down(a, 3)", &|t| if t % 16 < 13 { t + 3 } else { t });
    add("TILE.shfl_xor(t, 5)", &|t| t ^ 5);
    add("TILE.any(t == 20) + 2 * TILE.all(t != 40)", &|t| u32::from(t / 16 == 1) + 2 * u32::from(t / 16 != 2));
    add("TILE.ballot(v > 4)", &|t| mask(tile(t), |other| value(other) > 4));
    add("TILE.match_any(v)", &|t| mask(tile(t), |other| value(other) == value(t)));
    add("TILE.match_all(t / 24, same)", &|t| if t / 16 == 1 { 0 } else { 0xffff });
    // Tiles may go their own ways.
    add("t / 16 % 2 ? cg::reduce(TILE, t, cg::plus<int>()) : 0", &|t| t / 16 % 2 * tile(t).sum::<u32>());
    let combiners: [(&str, Combiner); 5] = [
        ("less", u32::min),
        ("greater", u32::max),
        ("bit_and", |a, b| a & b),
        ("bit_or", |a, b| a | b),
        ("bit_xor", |a, b| a ^ b),
    ];
    for (name, combine) in combiners {
        add(&format!("cg::reduce(TILE, v + t, cg::{name}<int>())"), &|t| {
            tile(t).map(|other| value(other) + other).reduce(combine).unwrap()
        });
    }
    add("cg::inclusive_scan(TILE, v)", &|t| (tile(t).start..=t).map(value).sum());
    add("cg::exclusive_scan(TILE, v)", &|t| (tile(t).start..t).map(value).sum());
    let alike = |t, label: fn(u32) -> u32| tile(t).filter(move |&other| label(other) == label(t));
    add("cg::reduce(cg::labeled_partition(TILE, t % 3), t, cg::plus<int>())", &|t| alike(t, |it| it % 3).sum());
    add("cg::binary_partition(TILE, v > 4).thread_rank()", &|t| {
        alike(t, |it| (value(it) > 4).into()).filter(|&other| other < t).count() as u32
    });
    add("t % 3 ? 0 : cg::coalesced_group(cg::coalesced_threads()).size()", &|t| {
        if t % 3 == 0 { group(t, warp).filter(|other| other % 3 == 0).count() as u32 } else { 0 }
    });
    table
}

#[test]
fn shuffles_votes_matches_and_reductions() {
    devices().iter().for_each(|device| warps(device.info().warp_size as u32).check_on(device));
    warps(32).check_compiles();
}

#[test]
fn cooperative_groups() {
    devices().iter().for_each(|device| groups(device.info().warp_size as u32).check_on(device));
    groups(32).check_compiles();
}
