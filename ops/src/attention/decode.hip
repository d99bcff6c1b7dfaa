#include "cache.h"
#include "prefetch.h"
#include "serial.h"
#include "splits.h"

// Copies one new position into a cache. It starts from the last threads, which a short cache leaves idle.
template <class T, int Width, class Index>
OPARG_INLINE void append(const Head<const T, Width, Index>& from, Index position, const Head<T, Width, Index>& cache,
                         Index cached) {
    for (Index column = (blockDim.x - 1 - threadIdx.x) * Width; column < from.columns; column += blockDim.x * Width) {
        oparg::store(cache.at(cached + position, column), oparg::load<Width>(from.at(position, column)));
    }
}

// Combines the values of the lanes of a warp that are a multiple of `Lanes` apart.
template <int Lanes, class T, class Combine> OPARG_INLINE T across_groups(T value, Combine combine) {
#pragma unroll
    for (int distance = Lanes; distance < oparg::warp_size; distance *= 2) {
        value = combine(value, oparg::shuffle_xor(value, distance));
    }
    return value;
}

// One query against some keys. A group of `Lanes` lanes shares a position, with `Items` vectors for each lane.
template <class T, class Index, int Width, int Lanes, int Items> struct SharedQuery {
    using Input = Head<const T, Width, Index>;
    static constexpr int groups = oparg::warp_size / Lanes;
    // Positions that a group loads at once.
    static constexpr int depth = Items < 4 ? 4 / Items : 1;

    oparg::Vector<T, Width> query[Items];
    float sums[Items][Width] = {};
    float highest = -INFINITY, total = 0;

    static OPARG_INLINE Index column(int item) { return (threadIdx.x % Lanes + item * Lanes) * Width; }

    // Past the last column it loads the first again, so that no load waits for a branch.
    static OPARG_INLINE void load(oparg::Vector<T, Width> (&into)[Items], const Input& head, Index position) {
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            into[item] = oparg::load<Width>(head.at(position, column(item) < head.columns ? column(item) : 0));
        }
    }

    // Takes in the warp's `groups * depth` positions from `first`, or as many as come before `end`.
    template <class Load> OPARG_INLINE void attend(Index first, Index end, Index columns, float scale, Load load_both) {
        const Index own = first + threadIdx.x % oparg::warp_size / Lanes;
        oparg::Vector<T, Width> keys[depth][Items], values[depth][Items];
#pragma unroll
        for (int at = 0; at < depth; ++at) load_both(keys[at], values[at], lesser<Index>(own + at * groups, end - 1));

        float scores[depth];
        const float before = highest;
#pragma unroll
        for (int at = 0; at < depth; ++at) {
            float product = 0;
#pragma unroll
            for (int item = 0; item < Items; ++item) {
                float part = 0;
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) part += float(query[item][lane]) * float(keys[at][item][lane]);
                product += column(item) < columns ? part : 0;
            }
            scores[at] = masked(oparg::warp_reduce(product, oparg::Sum(), Lanes) * scale, own + at * groups < end);
            highest = fmaxf(highest, scores[at]);
        }
        shrink_from(before);
#pragma unroll
        for (int at = 0; at < depth; ++at) {
            const float weight = weight_of(scores[at], highest);
            total += weight;
            each_sum([&](float& sum, int item, int lane) { sum += weight * float(values[at][item][lane]); });
        }
    }

    // Merges the groups of a warp, and writes their row for `merge`.
    OPARG_INLINE void publish(float* row) {
        const float before = highest;
        highest = across_groups<Lanes>(highest, Greater());
        shrink_from(before);
        total = across_groups<Lanes>(total, oparg::Sum());
        each_sum([](float& sum, int, int) { sum = across_groups<Lanes>(sum, oparg::Sum()); });
        if (threadIdx.x % oparg::warp_size < Lanes) {
            each_sum([&](float& sum, int item, int lane) { row[sums_at + column(item) + lane] = sum; });
        }
        if (threadIdx.x % oparg::warp_size != 0) return;
        row[highest_at] = highest;
        row[total_at] = total;
    }

    OPARG_INLINE void shrink_from(float former_highest) {
        const float shrink = weight_of(former_highest, highest);
        total *= shrink;
        each_sum([&](float& sum, int, int) { sum *= shrink; });
    }

    template <class Visit> OPARG_INLINE void each_sum(Visit visit) {
#pragma unroll
        for (int at = 0; at < Items * Width; ++at) visit(sums[at / Width][at % Width], at / Width, at % Width);
    }
};

// Each query has `splits` blocks. One writes to `out`, and several write a row each to `partials`. `key`, `value`
// and the two caches to write are absent together. New positions are read from `key` and `value` and never from
// the caches, so no block waits for the one that appends them.
template <class T, class Length, class Index, int Width, int Lanes, int Items>
__global__ void __launch_bounds__(MAX_THREADS)
decode_in_blocks(Heads<const T, Index> query, Heads<const T, Index> key_cache, Heads<const T, Index> value_cache,
                 oparg::View<const Length, 1, Index> lengths, Heads<const T, Index> key, Heads<const T, Index> value,
                 Heads<T, Index> key_cache_out, Heads<T, Index> value_cache_out, Heads<T, Index> out, long long* fault,
                 float* partials, Index splits, Index heads_per_key, float scale) {
    oparg::await_prior_kernels();
    using State = SharedQuery<T, Index, Width, Lanes, Items>;
    constexpr int row_length = sums_at + Lanes * Items * Width, per_warp = State::groups * State::depth;
    __shared__ float rows[MAX_THREADS / oparg::warp_size * row_length];

    const Index block = block_number<Index>(), index = splits == 1 ? block : block / splits;
    const Index split = block - index * splits;
    const auto at = query_at(query, index);
    if (at.batch >= query.dims[0]) return;
    const long long length = lengths(at.batch);
    State state;
    State::load(state.query, head_of<Width>(query, at.batch, at.head), at.position);

    const Index key_head = at.head / heads_per_key;
    const auto old_keys = head_of<Width>(key_cache, at.batch, key_head);
    const auto old_values = head_of<Width>(value_cache, at.batch, key_head);
    const auto new_keys = head_of<Width>(key, at.batch, key_head);
    const auto new_values = head_of<Width>(value, at.batch, key_head);
    const auto extent = extent_of(length, old_keys.positions, new_keys.positions, query.dims[2], at.position);
    if (!extent.is_valid && threadIdx.x == 0) oparg::report(fault, length);
    if (extent.is_valid && key.data && split == 0 && at.head == key_head * heads_per_key) {
        append(new_keys, at.position, head_of<Width>(key_cache_out, at.batch, key_head), extent.cached);
        append(new_values, at.position, head_of<Width>(value_cache_out, at.batch, key_head), extent.cached);
    }

    const unsigned warp = threadIdx.x / oparg::warp_size, warps = blockDim.x / oparg::warp_size;
    const Index share = splits == 1 ? extent.visible : (extent.visible + splits - 1) / splits;
    const Index end = lesser<Index>((split + 1) * share, extent.visible);
    // Each pass waits for its loads. With few blocks memory is idle meanwhile, so those of the next passes start now.
    if (Width > 1 && splits == 1 && gridDim.x <= 32) {
        const Index pass = warps * per_warp, last = lesser<Index>(4 * pass, extent.cached);
        for (Index position = pass + threadIdx.x; position < last; position += blockDim.x) {
            prefetch(old_keys.at(position, 0));
            prefetch(old_values.at(position, 0));
        }
    }
    for (Index first = split * share + warp * per_warp; first < end; first += warps * per_warp) {
        state.attend(first, end, old_keys.columns, scale, [&](auto& keys, auto& values, Index position) {
            const bool is_new = position >= extent.cached;
            State::load(keys, either(is_new, new_keys, old_keys), is_new ? position - extent.cached : position);
            State::load(values, either(is_new, new_values, old_values), is_new ? position - extent.cached : position);
        });
    }
    state.publish(rows + warp * row_length);
    __syncthreads();

    const auto results = head_of<Width>(out, at.batch, at.head);
    for (unsigned column = threadIdx.x; column < results.columns; column += blockDim.x) {
        const auto merged = merge<1>(rows, warps, row_length, column);
        if (splits == 1) merged.store_result(results.at(at.position, column));
        else merged.store_row(partials + size_t(block) * (sums_at + results.columns), column);
    }
}

// As `decode_in_blocks`, with whole queries for each block of one thread.
template <class T, class Length, class Index>
__global__ void decode_serially(Heads<const T, Index> query, Heads<const T, Index> key_cache,
                                Heads<const T, Index> value_cache, oparg::View<const Length, 1, Index> lengths,
                                Heads<const T, Index> key, Heads<const T, Index> value, Heads<T, Index> key_cache_out,
                                Heads<T, Index> value_cache_out, Heads<T, Index> out, long long* fault,
                                Index heads_per_key, float scale) {
    oparg::await_prior_kernels();
    for (Index index : oparg::indices<Index>(query.dims[0] * query.dims[1] * query.dims[2])) {
        const auto at = query_at(query, index);
        const auto own = [&](const auto& view) { return head_of<1>(view, at.batch, at.head / heads_per_key); };
        const long long length = lengths(at.batch);
        const auto extent = extent_of(length, key_cache.dims[2], key.dims[2], query.dims[2], at.position);
        if (!extent.is_valid) oparg::report(fault, length);
        if (extent.is_valid && key.data && at.head % heads_per_key == 0) {
            append(own(key), at.position, own(key_cache_out), extent.cached);
            append(own(value), at.position, own(value_cache_out), extent.cached);
        }

        const auto scaled = [&](float product, Index) { return product * scale; };
        const Index old = lesser(extent.cached, extent.visible);
        SerialQuery<T, Index> state(head_of<1>(query, at.batch, at.head), at.position, out.dims[3]);
        state.attend(own(key_cache), own(value_cache), 0, old, scaled);
        state.attend(own(key), own(value), 0, extent.visible - old, scaled);
        state.store(head_of<1>(out, at.batch, at.head), at.position);
    }
}

// Prepares a call for the general kernels: appends any new positions, and writes how many keys each sequence then has.
// A block takes one position of one key head.
template <class T, class Length, class Index, int Width>
__global__ void append_and_count(oparg::View<const Length, 1, Index> lengths, Heads<const T, Index> key,
                                 Heads<const T, Index> value, Heads<T, Index> key_cache, Heads<T, Index> value_cache,
                                 long long* counts, long long* fault, Index capacity) {
    oparg::await_prior_kernels();
    const auto at = key.data ? query_at(key, block_number<Index>()) : QueryAt<Index>{block_number<Index>(), 0, 0};
    if (at.batch >= lengths.dims[0]) return;
    const long long length = lengths(at.batch);
    const auto extent = extent_of<Index>(length, capacity, key.dims[2], 1, 0);
    if (threadIdx.x == 0 && at.head == 0 && at.position == 0) {
        counts[at.batch] = extent.visible;
        if (!extent.is_valid) oparg::report(fault, length);
    }
    if (!extent.is_valid || !key.data) return;
    const auto own = [&](const auto& view) { return head_of<Width>(view, at.batch, at.head); };
    append(own(key), at.position, own(key_cache), extent.cached);
    append(own(value), at.position, own(value_cache), extent.cached);
}
