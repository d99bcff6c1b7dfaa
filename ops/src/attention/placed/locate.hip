// Readies a call with packed tensors: checks their offsets, and orders the tiles of queries by their work.
#include "scan.h"
#include "scoring.h"

constexpr unsigned threads = THREADS;
// Tiles are sorted into classes of about equal work, so many for each doubling of it.
constexpr unsigned class_bits = 5, classes = 16 << class_bits;

OPARG_INLINE unsigned class_of(unsigned keys) {
    const unsigned bits = __float_as_uint(float(keys / 32 + 1)) - __float_as_uint(1.f);
    return min(bits >> (23 - class_bits), classes - 1);
}

// Turns counts into the sums of those before, and gives the sum of all.
OPARG_INLINE unsigned accumulate(unsigned (&counts)[classes]) {
    constexpr unsigned each = classes / threads;
    unsigned* const own = counts + threadIdx.x * each;
    unsigned sum = 0, total;
    for (unsigned at = 0; at < each; ++at) sum += own[at];
    unsigned before = sum_before_thread(sum, total);
    for (unsigned at = 0; at < each; ++at) {
        const unsigned count = own[at];
        own[at] = before;
        before += count;
    }
    __syncthreads();
    return total;
}

struct Packing {
    unsigned batch;
    // Those of dense or paged tensors have no numbers.
    Offsets query, out, key, value;
    Integers query_lengths, key_lengths;

    OPARG_INLINE SequenceRows rows_of(unsigned entry, const Band& band) const {
        SequenceRows rows{unsigned(band.queries), 0, 0, unsigned(band.keys), 0, 0};
        if (query.numbers.data) {
            const RowRange read = query.find(entry, query_lengths), written = out.with_length(entry, read.count);
            rows.queries = written.count, rows.query_start = read.start, rows.out_start = written.start;
        }
        if (key.numbers.data) {
            const RowRange keys = key.find(entry, key_lengths), values = value.with_length(entry, keys.count);
            rows.keys = values.count, rows.key_start = keys.start, rows.value_start = values.start;
        } else if (key_lengths.data) {
            rows.keys = clamped(key_lengths(entry), 0, band.keys);
        }
        return rows;
    }
};

// Fills the rows of a packed tensor that lie before its first sequence or after its last. The first block takes no part.
template <class T> OPARG_INLINE void fill_outside(const Heads<T, size_t>& view, const Packing& packing, float value) {
    if (!view.data) return;
    const size_t rows = view.dims[2], first = clamped(packing.out.row_at(0), 0, rows);
    const size_t inside = clamped(packing.out.row_at(packing.batch), first, rows) - first;
    const size_t count = (rows - inside) * view.dims[1] * view.dims[3];
    for (size_t index = (blockIdx.x - 1) * threads + threadIdx.x; index < count; index += (gridDim.x - 1) * threads) {
        const size_t line = index / view.dims[3], row = line / view.dims[1];
        view(0, line % view.dims[1], row < first ? row : row + inside, index % view.dims[3]) = T(value);
    }
}

// With a `height`, it lists the tiles of those sequences that have over `few_queries`, or the first `capacity` of them.
// So many `lanes` share a sequence. Tiles of one class come in any order, which changes no result.
template <class T>
__global__ void __launch_bounds__(threads)
locate_sequences(Packing packing, Band band, unsigned height, unsigned few_queries, unsigned capacity, unsigned lanes,
                 SequenceRows* sequences, QueryTile* tiles, unsigned* tile_count, Heads<T, size_t> out,
                 Statistic<float, size_t> logsumexp) {
    oparg::await_prior_kernels();
    if (blockIdx.x > 0) {
        fill_outside(out, packing, 0);
        fill_outside(as_heads(logsumexp), packing, -INFINITY);
        return;
    }
    __shared__ unsigned counts[classes];
    for (unsigned own = threadIdx.x; own < classes; own += threads) counts[own] = 0;
    for (unsigned entry = threadIdx.x; entry < packing.batch; entry += threads) {
        sequences[entry] = packing.rows_of(entry, band);
    }
    if (height == 0) return;
    __syncthreads();

    const auto each_tile = [&](auto visit) {
        for (unsigned entry = threadIdx.x / lanes; entry < packing.batch; entry += threads / lanes) {
            band.queries = sequences[entry].queries, band.keys = sequences[entry].keys;
            if (band.queries <= few_queries) continue;
            const Window<unsigned> window(band, nullptr, nullptr, entry);
            for (unsigned position = threadIdx.x % lanes * height; position < window.queries; position += lanes * height) {
                const auto seen = window.keys_of(position, height);
                visit(QueryTile{entry, position}, counts[class_of(seen.end - lesser(seen.first, seen.end))]);
            }
        }
    };
    each_tile([](QueryTile, unsigned& count) { atomicAdd(&count, 1u); });
    __syncthreads();
    const unsigned total = accumulate(counts);
    if (threadIdx.x == 0) *tile_count = min(total, capacity);
    each_tile([&](QueryTile tile, unsigned& next) {
        const unsigned rank = atomicAdd(&next, 1u);
        if (rank < capacity) tiles[rank] = tile;
    });
}
