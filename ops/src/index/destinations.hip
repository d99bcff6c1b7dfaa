// Writes or adds rows of a source to the rows of an output that indices name. Each row of the source has an entry,
// whose index is its number and whose key is its destination's. A key beyond the destinations means that it has none.
#include "entries.h"
#include "offsets.h"

using oparg::Vector;

// Moves each destination on by `stride` times its id, which must be below `size`. The first such step starts from
// `starts`. The id `skipped` gives no destination. `winners` gets the last row that goes to each destination.
template <class Id, class Word>
__global__ void locate(const Id* ids, void* located, Word* winners, long long* fault, Offsets id_offsets,
                       Offsets starts, Size rows, Size destinations, Size size, Size stride, long long skipped,
                       bool counts_from_end, bool is_first) {
    oparg::await_prior_kernels();
    auto* entries = static_cast<Entry<Word>*>(located);
    for (Size row : oparg::indices(rows)) {
        const long long given = ids[id_offsets.of(row)];
        const Size id = given < 0 && counts_from_end ? given + size : given;
        if (id >= size) oparg::report(fault, given);
        const Size start = is_first ? starts.of(row) : entries[row].key;
        const bool has_destination = id < size && id != Size(skipped) && start < destinations;
        const Size key = has_destination ? start + id * stride : destinations;
        entries[row] = {Word(row), Word(key)};
        if (winners && key < destinations) atomicMax(&winners[key], Word(row));
    }
}

// The destinations are a mask's `positions`, of which `found[0]` must be as many as the rows.
template <class Word>
__global__ void locate_by_mask(const long long* positions, const long long* found, void* located, long long* fault,
                               Size rows, Size destinations) {
    oparg::await_prior_kernels();
    const long long count = found[0];
    for (Size row : oparg::indices(rows)) {
        if (Size(count) != rows && row == 0) oparg::report(fault, count);
        const Size key = Size(count) == rows ? positions[row] : destinations;
        static_cast<Entry<Word>*>(located)[row] = {Word(row), Word(key)};
    }
}

// Of the rows with one destination the last is written: the one in `winners`, or else the last of the sorted entries.
// A row has `vectors` of Width elements.
template <class Bits, int Width, class Word>
__global__ void put_rows(const Bits* source, const void* located, const Word* winners, Bits* out,
                         Offsets source_offsets, Offsets out_offsets, LongDivisor vectors, Size rows,
                         Size destinations) {
    oparg::await_prior_kernels();
    const auto* entries = static_cast<const Entry<Word>*>(located);
    for (Size task : oparg::indices(rows * vectors.value)) {
        const Size at = vectors.quotient(task), vector = task - at * vectors.value;
        const Entry<Word> entry = entries[at];
        if (entry.key >= destinations || entry.index >= rows) continue;
        if (winners ? winners[entry.key] != entry.index : at + 1 < rows && entries[at + 1].key == entry.key) continue;
        const auto column_of = [&](Size row) { return (row * vectors.value + vector) * Width; };
        const auto values = oparg::load<Width>(source + source_offsets.of(column_of(entry.index)));
        oparg::store(out + out_offsets.of(column_of(entry.key)), values);
    }
}

// Adds up each run of sorted entries with one destination, in an order that depends on them alone.
//
// So that no thread has a long run to itself, the entries are cut into chunks of 2^(ChunkBits * level) at each of the
// levels from 1 to `levels`. A launch with such a `level` writes to `partials` the sum of what each chunk has of the
// run that enters it. The last launch has level 0. There a run's first entry adds the rest of its chunk, then the
// partial sums of ever larger chunks, and adds the total, or with `takes_mean` the mean, to `out`.
//
// With Multiplies, products take the place of all sums.
template <class T, class Wide, class Out, int Width, class Word, int ChunkBits, bool Multiplies>
__global__ void add_rows(const T* source, const void* sorted, Wide* partials, Out* out, Offsets source_offsets,
                         Offsets out_offsets, LongDivisor vectors, Size rows, Size destinations, int level, int levels,
                         bool takes_mean) {
    oparg::await_prior_kernels();
    const auto* entries = static_cast<const Entry<Word>*>(sorted);
    const auto chunks = [rows](int level) { return ((rows - 1) >> (ChunkBits * level)) + 1; };
    const auto starts_chunk = [](Size at, int level) { return (at & ((Size(1) << (ChunkBits * level)) - 1)) == 0; };
    for (Size task : oparg::indices(chunks(level) * vectors.value)) {
        const Size chunk = vectors.quotient(task), vector = task - chunk * vectors.value;
        const Size start = chunk << (ChunkBits * level), key = entries[start].key;
        const bool starts_run = start == 0 || entries[start - 1].key != key;
        if (key >= destinations || starts_run != (level == 0)) continue;

        const auto column_of = [&](Size row) { return (row * vectors.value + vector) * Width; };
        const auto partial = [&](int level, Size at) {
            Size row = at >> (ChunkBits * level);
            for (int lower = 1; lower < level; ++lower) row += chunks(lower);
            return partials + column_of(row);
        };
        const auto is_in_run = [&](Size at) { return at < rows && entries[at].key == key; };
        const auto term = [&](int level, Size at) {
            if (level > 0) return oparg::load<Width>(partial(level, at));
            const Size row = min(Size(entries[at].index), rows - 1);
            return oparg::convert<Wide>(oparg::load<Width>(source + source_offsets.of(column_of(row))));
        };
        Vector<Wide, Width> total;
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) total[lane] = Multiplies;
        const auto add = [&](const Vector<Wide, Width>& values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                total[lane] = Multiplies ? total[lane] * values[lane] : total[lane] + values[lane];
            }
        };
        Size at = start;
        for (int from = level > 0 ? level - 1 : 0; from <= (level > 0 ? level - 1 : levels); ++from) {
            while ((at == start || !starts_chunk(at, from + 1)) && is_in_run(at)) {
                add(term(from, at));
                at += Size(1) << (ChunkBits * from);
            }
        }
        if (level > 0) {
            oparg::store(partial(level, start), total);
            continue;
        }

        if (takes_mean) {
            Size last = start, end = min(at, rows);
            while (last + 1 < end) {
                const Size middle = (last + end) / 2;
                if (is_in_run(middle)) last = middle;
                else end = middle;
            }
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) total[lane] /= Wide(last + 1 - start);
        }
        Out* to = out + out_offsets.of(column_of(key));
        add(oparg::convert<Wide>(oparg::load<Width>(to)));
        oparg::store(to, oparg::convert<Out>(total));
    }
}
