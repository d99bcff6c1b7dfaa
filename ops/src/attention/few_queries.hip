// Attention for a few queries against many keys. It takes as long as reading the keys and values does.
//
// A block's rows are the queries of all the heads that share a key head, so that it is read once for them all. The
// tiles of keys that they see are dealt in turn to `splits` blocks, whose shares are then even at any length.
#include "cache.h"
#include "prefetch.h"
#include "splits.h"
#include "tiled.h"

constexpr int stages = STAGES, threads = warps * oparg::warp_size, tile_keys = bands * side;

template <class T, int Size, class Index> union Memory {
    // The queries stay, and the keys and values pass through the ring by turns.
    struct {
        tile::Shared<T, tile_keys, Size> ring[stages];
        tile::Shared<T, height, Size> queries;
#if PAGES
        // For `PageLookup`.
        Index offsets[2][tile_keys];
#endif
    } tiles;
    // Afterwards, each query has a row for `merge` from each band.
    float rows[height][bands][sums_at + Size];
};

// What this block computes. In a grid with blocks to spare, `batch` may be too large.
template <class Index> struct Job {
    Index batch, key_head, split, first_row, all_rows, group, queries;

    template <class T>
    OPARG_INLINE Job(const Heads<T, Index>& query, Index key_heads, Index splits)
        : group(query.dims[1] / key_heads), queries(query.dims[2]) {
        all_rows = group * queries;
        // Blocks that run together read the same positions of neighbouring heads, which may be neighbours in memory.
        const Index block = block_number<Index>(), per_head = (all_rows + height - 1) / height;
        first_row = block % per_head * height;
        key_head = block / per_head % key_heads;
        split = block / (per_head * key_heads) % splits;
        batch = block / (per_head * key_heads * splits);
    }

    // Takes a packed sequence's own count of queries. It says whether the block still has any.
    OPARG_INLINE bool shorten(Index live) {
        const bool has_few = live <= queries;
        queries = live;
        all_rows = group * live;
        return has_few && first_row < all_rows;
    }

    // Rows past the last repeat it, and are not stored.
    OPARG_INLINE QueryAt<Index> query_of(unsigned row) const {
        const Index number = min(first_row + row, all_rows - 1);
        return {batch, key_head * group + number / queries, number % queries};
    }

    // A column with `function(query)` for each of this warp's rows.
    template <class Function> OPARG_INLINE auto for_own_rows(Function function) const {
        const auto for_row = [&](unsigned row, unsigned, Index) {
            return function(query_of(own_strip() * strip_rows + row));
        };
        return tile::map_at(for_row, Registers<Index, strip_rows, 1>());
    }

    template <class T> OPARG_INLINE auto own_head(const Heads<T, Index>& view) const {
        return head_of<8>(use_here(view), batch, key_head);
    }

    // A source of the positions of its key head from `first` to `end`. It takes fewer instructions for each vector
    // than `tile::Matrix` does.
    template <class T> OPARG_INLINE auto positions(const Heads<T, Index>& view, Index first, Index end) const {
        const Index entry = has_packed_keys ? 0 : batch;
        const Index corner = entry * view.strides[0] + key_head * view.strides[1] + first * view.strides[2];
        return [=](unsigned row, unsigned column) {
            const Index offset = corner + (row * view.strides[2] + column);
            return tile::Place<T, 8>{view.data + offset, bool((row < end - first) & (column < view.dims[3]))};
        };
    }
};

#if PAGES
// Finds the rows of the tiles that stream past, which are of keys and of values by turns. Each thread looks up one
// row's page, three tiles ahead, so that no copy waits for the table.
template <class Index> struct PageLookup {
    static constexpr Index missing = ~Index(0);

    Index (&offsets)[2][tile_keys];
    Index batch, head, end;
    Integers::Stored numbers[2];

    OPARG_INLINE bool has_row(Index top) const { return threadIdx.x < tile_keys && top + threadIdx.x < end; }

    OPARG_INLINE void ask(const PageTable& table, Index top, int turn) {
        if (has_row(top)) numbers[turn] = table.numbers.stored(batch, table.size.quotient(top + threadIdx.x));
    }

    // Stores the answer, which the block may use after its next barrier.
    template <class Pages> OPARG_INLINE void publish(const Pages& pages, Index top, int turn) {
        const int page = has_row(top) ? pages.table.checked(pages.table.numbers.value_of(numbers[turn])) : -1;
        const auto& strides = pages.pool.strides;
        const Index offset = page * strides[0] + head * strides[1] + pages.table.size.remainder(top + threadIdx.x) * strides[2];
        if (threadIdx.x < tile_keys) offsets[turn][threadIdx.x] = page < 0 ? missing : offset;
    }

    template <class T> OPARG_INLINE auto source(const Heads<T, Index>& pool, int turn) const {
        return [pool, rows = &offsets[turn][0]](unsigned row, unsigned column) {
            const bool exists = (rows[row] != missing) & (column < pool.dims[3]);
            return tile::Place<T, 8>{pool.data + column + rows[row], exists};
        };
    }
};
#endif

// Copies to the caches those new positions that this block will read, so that it waits for no other.
template <int Size, class Index, class Input, class Output>
OPARG_INLINE void append_own(const Job<Index>& job, Index splits, Index cached, Input key, Input value,
                             Output key_cache, Output value_cache) {
    constexpr unsigned vectors = Size / 8;
    for (unsigned index = threadIdx.x; index < 2 * vectors * job.queries; index += threads) {
        const unsigned position = index / (2 * vectors), column = index % vectors * 8;
        const bool is_key = index / vectors % 2 == 0;
        const Input from = either(is_key, key, value);
        const Index columns = is_key ? key.columns : value.columns;
        if (column >= columns || (cached + position) / tile_keys % splits != job.split) continue;
        const auto target = either(is_key, key_cache, value_cache).at(cached + position, column);
        oparg::store(target, oparg::load<8>(from.at(position, column)));
    }
}

// A bool stays a byte, since to test it would wait for the load.
template <class T> OPARG_INLINE T load_as_stored(const T* address) { return *address; }
OPARG_INLINE unsigned load_as_stored(const bool* address) { return *reinterpret_cast<const unsigned char*>(address); }

template <int Length, class Softmax>
OPARG_INLINE void publish(const Softmax& softmax, float (&rows)[height][bands][Length]) {
    const auto from = [&](unsigned left) {
        return [&, left](unsigned row, unsigned column) {
            return tile::Place<float, 2>{&rows[own_strip() * strip_rows + row][own_band()][left + column], true};
        };
    };
    tile::store(from(sums_at + own_part() * softmax.sums.columns), softmax.sums);
    if (own_part() > 0) return;
    tile::store(from(highest_at), softmax.highest);
    tile::store(from(total_at), softmax.totals);
}

// With `lengths`, the keys and values are caches, and the parameters up to `fault` are as for `decode_in_blocks`.
// With several splits, each writes a row for `merge` to `partials`.
template <class T, class Mask, class Index, bool Masked, int Size, class Length>
__global__ void __launch_bounds__(threads, 1)
decode_on_cores(Heads<const T, Index> query, Heads<const Stored<T>, Index> key, Heads<const Stored<T>, Index> value,
                oparg::View<const Length, 1, Index> lengths, Heads<const T, Index> new_key,
                Heads<const T, Index> new_value, Heads<T, Index> key_cache_out, Heads<T, Index> value_cache_out,
                long long* fault, Heads<T, Index> out, Statistic<float, Index> logsumexp,
                Statistic<float, Index> max_score, float* partials, Index splits, SCORING_PARAMETERS(float)) {
    auto& shared = tile::shared_memory<Memory<T, Size, Index>>();
    Job<Index> job(PLACEMENT.as_dense(query), key.dims[1], splits);
    const bool is_spare = job.batch >= PLACEMENT.as_dense(query).dims[0];
    // Every other load waits for this one.
    if (lengths.data && !is_spare) prefetch(&lengths(job.batch));
#if PAGES
    if (!is_spare) {
        const Index position = lesser<Index>(job.split * tile_keys, band.keys - 1);
        prefetch(placement.key_table.numbers.address(job.batch, placement.key_table.size.quotient(position)));
        if (placement.key_lengths.numbers.data) prefetch(placement.key_lengths.numbers.address(job.batch));
    }
#endif
    // The kernel for a call's long sequences lets this one in only once all before it are done, and writes other rows.
    // So the two run side by side, and a spare block keeps this one from ending first.
    if (!FOLLOWS_LONG_SEQUENCES || is_spare) oparg::await_prior_kernels();
    else __threadfence();
    if (is_spare) return;
    const Sequence sequence = PLACEMENT.enter(job.batch, band);
    if (has_packed_queries && !job.shorten(band.queries)) return;

    const long long length = lengths.data ? lengths(job.batch) : 0;
    const auto query_copy = tile::start_copy<warps>(shared.tiles.queries, [&](unsigned row, unsigned column) {
        const auto at = job.query_of(row);
        return as_matrix(sequence.queries(query), at.batch, at.head)(at.position, column);
    });
    if (lengths.data) {
        const auto extent = extent_of<Index>(length, key.dims[2], use_here(new_key).dims[2], 1, 0);
        if (!extent.is_valid && threadIdx.x == 0) oparg::report(fault, length);
        if (extent.is_valid && use_here(new_key).data) {
            append_own<Size>(job, splits, extent.cached, job.own_head(new_key), job.own_head(new_value),
                             job.own_head(key_cache_out), job.own_head(value_cache_out));
        }
        band.keys = extent.visible;
    }
    tile::finish_copies<stages - 1>(query_copy);
    const Window<Index> window(band, query_lengths, key_lengths, job.batch);
    const float scale = SCALE;
    const auto seen = window.keys_of(0, job.queries);
    const Index start = seen.first + job.split * tile_keys, step = splits * tile_keys;

#if PAGES
    const auto pages = [&](int count) { return count % 2 == 0 ? sequence.keys(key) : sequence.values(value); };
    PageLookup<Index> lookup{shared.tiles.offsets, job.batch, job.key_head, seen.end};
    lookup.ask(pages(0).table, start, 0);
    lookup.ask(pages(1).table, start, 1);
    lookup.publish(pages(0), start, 0);
    lookup.ask(pages(0).table, start + step, 0);
    __syncthreads();
#endif

    // Asks for the tile that comes so many after the keys from `first`, and waits until the oldest has arrived. That is
    // then the one to fill next.
    unsigned stage = 0;
    const auto fetch_later = [&](Index first, int count) {
        const Index top = first + count / 2 * step;
#if PAGES
        const auto source = lookup.source(pages(count).pool, count % 2);
#else
        const Index skipped = count % 2 == 0 ? sequence.rows.key_start : sequence.rows.value_start;
        const auto source = job.positions(use_here(count % 2 == 0 ? key : value), skipped + top, skipped + seen.end);
#endif
        if (top < seen.end) {
            const auto copy = tile::start_copy<warps>(shared.tiles.ring[stage], source);
#if PAGES
            const Index next = first + (count + 1) / 2 * step;
            lookup.publish(pages(count + 1), next, (count + 1) % 2);
            lookup.ask(pages(count + 1).table, next + step, (count + 1) % 2);
#endif
            tile::finish_copies<stages - 1>(copy);
        } else {
            tile::finish_copies<stages - 1>();
        }
        stage = stage + 1 == stages ? 0 : stage + 1;
        return tile::rows<side>(shared.tiles.ring[stage], own_band());
    };
#pragma unroll
    for (int count = 0; count < stages - 1; ++count) fetch_later(start, count);

    const auto heads = job.for_own_rows([](auto at) { return at.head; });
    const auto positions = job.for_own_rows([](auto at) { return at.position; });
    const auto modifiers_of = [&](Index head) { return MODIFIERS.of(job.batch, head, window); };
    const auto scales = tile::map([&](Index head) { return MODIFIERS.scaled(scale, job.batch, head); }, heads);
    RunningSoftmax<Size / parts> softmax;
    if (is_modified && job.split == 0 && own_band() == 0) {
        const auto start = [&](Index head, Index position) { return modifiers_of(head).start(position); };
        softmax.highest = tile::map([&](Index head, Index at) { return start(head, at).highest; }, heads, positions);
        softmax.totals = tile::map([&](Index head, Index at) { return start(head, at).total; }, heads, positions);
    }
    for (Index first = start; first < seen.end; first += step) {
        const Index first_key = first + own_band() * side;
        // Loaded now and converted last, so that its latency hides behind the keys'.
        const auto load_mask = [&](unsigned, unsigned column, Index head, Index position, float) {
            const bool is_seen = window.sees(position, first_key + column);
            return load_as_stored(&use_here(mask)(job.batch, head, position, is_seen ? first_key + column : 0));
        };
        Scores scores;
        decltype(tile::map_at(load_mask, heads, positions, scores)) masks;
        if constexpr (Masked) masks = tile::map_at(load_mask, heads, positions, scores);

        const auto keys = fetch_later(first, stages - 1);
        tile::add_product(scores, tile::rows<strip_rows>(shared.tiles.queries, own_strip()), tile::transposed(keys));
        scores = tile::map([](float product, float scale) { return product * scale; }, scores, scales);
        if constexpr (modifies_scores) {
            const auto modify = [&](unsigned, unsigned column, float score, Index head, Index position) {
                return modifiers_of(head).biased(modifiers_of(head).capped(score), position, first_key + column);
            };
            scores = tile::map_at(modify, scores, heads, positions);
        }
        if constexpr (Masked) {
            scores = tile::map([](float score, auto stored) { return masked(score, Mask(stored)); }, scores, masks);
        }
        if (!window.sees_all(0, job.queries, first_key, side)) {
            const auto hide = [&](unsigned, unsigned column, float score, Index position) {
                return masked(score, window.sees(position, first_key + column));
            };
            scores = tile::map_at(hide, scores, positions);
        }
        const Scores weights = softmax.weigh(scores, 1);
        __syncthreads();

        const auto values = fetch_later(first, stages);
        // Memory leaves time to keep the precision of every weight.
        add_weighted<T>(softmax.sums, weights, tile::columns<Size / parts>(values, own_part()), true);
        __syncthreads();
    }
    // A block with no keys has not yet waited for its queries.
    tile::finish_copies();
    if constexpr (is_modified) {
        const auto factors = tile::map([&](Index head) { return modifiers_of(head).for_results(1.f); }, heads);
        softmax.sums = tile::map([](float sum, float factor) { return sum * factor; }, softmax.sums, factors);
    }
    publish(softmax, shared.rows);
    __syncthreads();

    const unsigned columns = use_here(out).dims[3], rows = min(job.all_rows - job.first_row, Index(height));
    for (unsigned index = threadIdx.x * sums_at; index < rows * Size; index += threads * sums_at) {
        const unsigned row = index / Size, column = index % Size;
        if (column >= columns) continue;
        const auto merged = merge<sums_at>(shared.rows[row][0], bands, sums_at + Size, column);
        const auto at = job.query_of(row);
        if (splits > 1) {
            const Index queries = has_packed_queries ? PLACEMENT.as_dense(query).dims[2] : job.queries;
            const size_t number = size_t(at.batch * use_here(out).dims[1] + at.head) * queries + at.position;
            merged.store_row(partials + (number * splits + job.split) * (sums_at + columns), column);
            continue;
        }
        merged.store_result(&sequence.results(use_here(out))(at.batch, at.head, at.position, column));
        if (column != 0) continue;
        store_statistics(sequence.statistics(use_here(logsumexp)), sequence.statistics(use_here(max_score)), at,
                         merged.highest, merged.total);
    }
}
