// The forward pass on Hopper. While one tile's scores become weights, the tile before it is multiplied by its values.
#include "jobs.h"
#ifdef PLACED
#include "pieces.h"
#endif

// The groups take turns to start their products, so that one multiplies while the others take exponentials.
class Turns {
    tile::Barrier barriers[groups];

public:
    OPARG_INLINE void open() {
        for (auto& barrier : barriers) barrier.open(tile::group_warps);
    }

    template <class Start> OPARG_INLINE void take(unsigned group, unsigned turn, Start start) {
        barriers[group].await(turn + (group > 0));
        start();
        barriers[group + 1 == groups ? 0 : group + 1].arrive();
    }
};

// A job, and where the results of its sequence start if those are packed.
struct Order {
    Job job;
    unsigned out_start;
};

template <class T, int Size> struct Memory {
    tile::Shared<T, 16, STAGING_COLUMNS> staging[warps];
    tile::Queue<tile::Shared<T, height, Size>, OWN_STAGES> queries;
    // In the order of their use: the first keys, then each tile of keys and the values before it, and the last values.
    tile::Queue<tile::Shared<T, side, Size>, stages> others;
    // Each comes with its queries. Finding one takes long beside a short job, so the consumers leave it to the producer.
    Order orders[OWN_STAGES + 1];
#ifdef PLACED
    PiecePlaces places;
#endif
    Turns turns;

    // Racecheck counts only the lane that releases an item as done with it, so that lane reads for its warp. The others
    // read a spare place: a branch here would make the largest heads spill.
    OPARG_INLINE Order order_of(unsigned round) const {
        int words[sizeof(Order) / 4];
        memcpy(words, &orders[threadIdx.x % oparg::warp_size == 0 ? round % OWN_STAGES : OWN_STAGES], sizeof(words));
        OPARG_UNROLL
        for (int& word : words) word = uniform(word);
        Order order;
        memcpy(&order, words, sizeof(words));
        return order;
    }
};

// The softmax of a warp's queries so far. Scores count in units of `unit`.
template <bool Masked> struct RunningSoftmax {
    float unit;
    Registers<float, 16, 1> highest{-INFINITY}, totals{0};

    // Turns a tile's scores into weights, and gives the factor for the sums so far.
    OPARG_INLINE Registers<float, 16, 1> weigh(Scores& scores) {
        const float factor = unit * log2_e;
        const auto peak = tile::map(Greater(), highest, tile::reduce_rows(scores, Greater()));
        const auto base = tile::map([](float peak) { return peak == -INFINITY ? 0 : peak; }, peak);
        const auto exactly = [&](float score, float base) { return power_of_two((score - base) * factor); };
        // This saves an instruction, but would overflow with the huge numbers that masks hold.
        const auto fused = [&](float score, float base) { return power_of_two(fmaf(score, factor, -base * factor)); };
        const auto shrink = tile::map(exactly, highest, base);
        scores = Masked ? tile::map(exactly, scores, base) : tile::map(fused, scores, base);
        highest = peak;
        totals = tile::map([](float total, float shrink, float added) { return total * shrink + added; }, totals, shrink,
                           tile::reduce_rows(scores, oparg::Sum()));
        return shrink;
    }
};

// What modifiers ask of a `Window`.
template <class Index> struct Lengths {
    Index queries, keys;

    OPARG_INLINE Lengths(const Job& job) : queries(job.own_length), keys(job.other_length) {}
};

// The scores of the tile at `first`. Those outside the live positions are left to the band.
template <class Mask, class Index>
OPARG_INLINE Scores with_mask(const Scores& products, float scale, const Head<const Mask, 1, Index>& mask,
                              const Sight& sight, int first) {
    const auto add = [&](auto terms) {
        const auto score = [&](float product, Mask term) { return masked(product * scale, term); };
        return tile::map(score, products, tile::load<Mask, 16, side>(terms));
    };
    const bool is_inside = sight.live >= 16 && first >= 0 && first + side <= sight.length;
    const bool is_aligned = uintptr_t(mask.at(0, first)) % (2 * sizeof(Mask)) == 0 && mask.position_stride % 2 == 0;
    if (is_inside && is_aligned && mask.column_stride == 1) {
        return add([&](unsigned row, unsigned column) {
            return tile::Place<const Mask, 2>{mask.at(sight.position + row, first) + column, true};
        });
    }
    return add([&](int row, int column) {
        const unsigned key = first + column;
        return tile::Place<const Mask>{mask.at(sight.position + row, key), bool((row < sight.live) & (key < sight.length))};
    });
}

template <class T, class Mask, class Index, bool Masked, int Size>
__global__ void BOUNDS
attend_in_pipeline(MAP(const T) query, MAP(const T) key, MAP(const T) value, MAP(T) out,
#ifdef PLACED
                   MAP(const T) value_bands, MAP(const T) value_rows, Heads<T, Index> out_rows,
#endif
                   Statistic<float, Index> logsumexp, Statistic<float, Index> max_score, Jobs jobs,
                   unsigned heads_per_key, unsigned heads_per_value, SCORING_PARAMETERS(float)) {
    static_assert(sizeof(Memory<T, Size>) <= BYTES);
    auto& memory = tile::shared_memory<Memory<T, Size>>();
    auto& others = memory.others;
    if (threadIdx.x == 0) {
        memory.queries.open(warps);
        others.open(warps);
        memory.turns.open();
    }
    oparg::await_prior_kernels();

#if PACKED_QUERIES
    jobs.tiles = uniform(*placement.tile_count);
#endif

    const auto produce = [&] {
        for (unsigned round = 0, item = 0; jobs.has(round); ++round) {
            Job job = jobs.locate(round, true);
#ifdef PLACED
            if constexpr (has_packed_queries) {
                const QueryTile listed = placement.tiles[job.position / height];
                job.batch = listed.batch, job.position = listed.position;
            }
            const SequenceRows rows = placement.enter(job.batch, band).rows;
            const Pieces pieces(job, Window<Index>(band, query_lengths, key_lengths, job.batch), memory.places);
#else
            job.see_keys(Window<Index>(band, query_lengths, key_lengths, job.batch));
#endif
            const unsigned key_head = job.head / heads_per_key, value_head = job.head / heads_per_value;
#ifdef PLACED
            const auto push_keys = [&](int step) {
                pieces.push(others, item++, {placement.key_table, rows.key_start, key_head}, job.at(step), key);
            };
            const auto push_values = [&](int step) {
                const Side source{placement.value_table, rows.value_start, value_head};
                if (pieces.is_whole(job.at(step))) pieces.push(others, item++, source, job.at(step), value);
                else pieces.push_edge(others, item++, source, job.at(step), value_bands, value_rows);
            };
            memory.queries.push(round, [&](auto& tile, auto& copy) {
                copy(tile, query, has_packed_queries ? 0 : job.batch, job.head, rows.query_start + job.position, 0);
                memory.orders[round % OWN_STAGES] = {job, rows.out_start};
            });
#else
            const auto push = [&](const auto& map, unsigned head, int step) {
                others.push(item++, [&](auto& tile, auto& copy) { copy(tile, map, job.batch, head, job.at(step), 0); });
            };
            const auto push_keys = [&](int step) { push(key, key_head, step); };
            const auto push_values = [&](int step) { push(value, value_head, step); };
            memory.queries.push(round, [&](auto& tile, auto& copy) {
                copy(tile, query, job.batch, job.head, job.position, 0);
                memory.orders[round % OWN_STAGES] = {job, 0};
            });
#endif
            push_keys(0);
            for (int step = 1; step < job.steps; ++step) {
                push_keys(step);
                push_values(step - 1);
            }
            push_values(job.steps - 1);
        }
    };

    const auto consume = [&] {
        const unsigned group = tile::group_index(), warp = uniform(tile::warp_index());
        // A positive scale keeps the order of the products, so it can wait for the exponential.
        const float scale = SCALE;
        const bool scales_late = !Masked && !modifies_scores && uniform(scale > 0);
        for (unsigned round = 0, item = 0, turn = 0; jobs.has(round); ++round) {
            Scores scores;
            const auto queries = tile::rows<64>(memory.queries.await(round), group);
            const auto& first_keys = others.await(item);
            memory.turns.take(group, turn++, [&] {
                tile::start_product(scores, queries, tile::transposed(first_keys), false);
            });
            const Order order = memory.order_of(round);
            const Job& job = order.job;
            const Sight sight(job, warp);
#if PACKED_QUERIES
            const Sequence sequence{{unsigned(job.own_length), 0, order.out_start}, {}, {},
                                    placement.has_packed_statistics};
#else
            const Sequence sequence{};
#endif
            const int steps = job.steps;
            const auto own_mask = head_of<1, const Mask, Index>(mask, job.batch, job.head);
            RunningSoftmax<Masked> softmax{scales_late ? scale : 1};
            const auto head_modifiers = MODIFIERS.of(job.batch, job.head, Lengths<Index>(job));
            const float own_scale = MODIFIERS.scaled(scale, job.batch, job.head);
            if constexpr (is_modified) {
                // A sink is the same for all queries, and those that are not live are put right at the end.
                softmax.highest = Registers<float, 16, 1>(head_modifiers.start(0).highest / softmax.unit);
                softmax.totals = Registers<float, 16, 1>(head_modifiers.start(0).total);
            }
            const auto weigh = [&](int first) {
                if constexpr (Masked) scores = with_mask(scores, scale, own_mask, sight, first);
                if (!Masked && !scales_late) scores = tile::map([&](float product) { return product * own_scale; }, scores);
                if constexpr (modifies_scores) {
                    const auto modify = [&](unsigned row, int column, float score) {
                        return head_modifiers.biased(head_modifiers.capped(score), sight.position + row, first + column);
                    };
                    scores = tile::map_at(modify, scores);
                }
                if (!sight.covers(first)) scores = sight.mask(scores, first, -INFINITY);
                return softmax.weigh(scores);
            };

            tile::finish_products(scores);
            others.release(item++);
            if (steps == 1) memory.queries.release(round);
            weigh(job.at(0));
            auto weights = tile::convert<T>(scores);
            Registers<float, 16, Size> sums;
            for (int step = 1; step < steps; ++step, item += 2) {
                const auto& keys = others.await(item);
                memory.turns.take(group, turn++, [&] {
                    tile::start_product(scores, queries, tile::transposed(keys), false);
                    tile::start_product(sums, weights, others.await(item + 1));
                });
                tile::finish_products<1>(scores);
                others.release(item);
                if (step + 1 == steps) memory.queries.release(round);
                const auto shrink = weigh(job.at(step));
                tile::finish_products(sums);
                others.release(item + 1);
                weights = tile::convert<T>(scores);
                sums = tile::map([](float sum, float shrink) { return sum * shrink; }, sums, shrink);
            }
            tile::start_product(sums, weights, others.await(item));

            const auto store_statistic = [&](const Statistic<float, Index>& view, auto function) {
                if (!view.data) return;
                tile::store(tile::matrix(as_heads(sequence.statistics(view)), job.batch, job.head).from(sight.position, 0),
                            sight.only_live(tile::map(function, softmax.highest, softmax.totals), -INFINITY));
            };
            store_statistic(logsumexp, [&](float highest, float total) { return highest * softmax.unit + __logf(total); });
            store_statistic(max_score, [&](float highest, float) { return highest * softmax.unit; });
            const auto reciprocal = [&](float total) {
                return head_modifiers.for_results(total == 0 ? 0 : __fdividef(1, total));
            };
            const auto factors = tile::map(reciprocal, softmax.totals);
            tile::finish_products(sums);
            others.release(item++);
            sums = tile::map([](float sum, float factor) { return sum * factor; }, sums, factors);
            if (query_lengths) sums = sight.only_live(sums, 0);
#if PACKED_QUERIES
            // The rows after a sequence's last are another's.
            const unsigned top = sequence.rows.out_start + sight.position;
            if (sight.live >= 16) tile::start_store(out, memory.staging[warp], sums, 0, job.head, top, 0);
            else tile::store(tile::matrix<2>(sequence.results(out_rows), 0, job.head).from(sight.position, 0), sums);
#else
            tile::start_store(out, memory.staging[warp], sums, job.batch, job.head, sight.position, 0);
#endif
        }
    };
    tile::specialize<groups>(produce, consume);
}
