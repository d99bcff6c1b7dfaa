// The gradients on Hopper: of the queries, or with FOR_KEYS of the keys, the values or both.
//
// On either side the "factors" are what makes scores (queries or keys), and the "terms" are what makes their gradients
// (the gradients of results, or values).
//
// The pass for queries comes first, and leaves two rows of statistics for each head: each query's log-sum-exp, and its
// "delta", which is the dot product of its result and that result's gradient.
#include "jobs.h"

constexpr bool for_keys = FOR_KEYS, writes_factors = WRITES_FACTORS, writes_terms = WRITES_TERMS;

template <class T, int Size> struct Own {
    tile::Shared<T, 64, Size> factors[groups], terms[groups];
};

template <class T, int Size> struct Memory {
    tile::Queue<Own<T, Size>, OWN_STAGES> own;
    // Each step has two items. The one that is done with sooner comes first. For queries, a job's results come before.
    tile::Queue<tile::Shared<T, side, Size>, stages> others;
    // For keys, these come with each step's factors, and take turns.
    static constexpr int sets = (stages + 1) / 2;
    alignas(128) float statistics[sets][for_keys ? 2 * side : 1];
};

template <int Size, class Left, class Right> OPARG_INLINE auto dot_products(const Left& left, const Right& right) {
    Registers<float, 16, 32> sums;
    OPARG_UNROLL
    for (int band = 0; band < Size / 32; ++band) {
        sums = tile::map([](float sum, float a, float b) { return sum + a * b; }, sums,
                         tile::load<float, 16, 32>(tile::columns<32>(left, band)),
                         tile::load<float, 16, 32>(tile::columns<32>(right, band)));
    }
    return tile::reduce_rows(sums, oparg::Sum());
}

// A job's head is one of the gradients'. For keys, it meets `heads_per_job` heads of the queries, so gradients that
// have more heads than the keys are still to be summed. Key and value have equally many heads.
template <class T, class Mask, class Index, bool Masked, int Size, class Out>
__global__ void BOUNDS
differentiate_in_pipeline(MAP(const T) own_factors, MAP(const T) own_terms, MAP(const T) other_factors,
                          MAP(const T) other_terms,
#if FOR_KEYS
                          MAP(const float) statistics,
#else
                          MAP(const T) out, Statistic<const float, Index> logsumexp, Heads<float, Index> statistics,
#endif
                          MAP(Out) grad_factors, MAP(Out) grad_terms, Jobs jobs, unsigned heads_per_key,
                          unsigned heads_per_job, SCORING_PARAMETERS(float)) {
    auto& memory = tile::shared_memory<Memory<T, Size>>();
    auto& others = memory.others;
    if (threadIdx.x == 0) {
        memory.own.open(warps);
        others.open(warps);
    }
    oparg::await_prior_kernels();
    constexpr int terms_at = writes_factors ? 0 : 1, factors_at = 1 - terms_at;
    const auto find_job = [&](unsigned round) {
        Job job = jobs.locate(round, !for_keys);
        const Window<Index> window(band, query_lengths, key_lengths, job.batch);
        for_keys ? job.see_queries(window, query_lengths) : job.see_keys(window);
        return job;
    };
    // How far the statistics are moved to the right, so that those of the live queries end with a vector.
    const auto shift_of = [&](const Job& job) { return query_lengths ? -(for_keys ? job.other_length : job.own_length) & 3 : 0; };

    const auto produce = [&] {
        for (unsigned round = 0, item = 0; jobs.has(round); ++round) {
            const Job job = find_job(round);
            const unsigned query_head = job.head * heads_per_job, key_head = query_head / heads_per_key;
            memory.own.push(round, [&, head = for_keys ? key_head : query_head](auto& own, auto& copy) {
                OPARG_UNROLL
                for (int group = 0; group < groups; ++group) {
                    const unsigned position = job.position + 64 * group;
                    copy(own.factors[group], own_factors, job.batch, head, position, 0);
                    if (writes_factors) copy(own.terms[group], own_terms, job.batch, head, position, 0);
                }
            });
#if !FOR_KEYS
            for (unsigned position = job.position; position < job.position + height; position += side) {
                others.push(item++, [&](auto& tile, auto& copy) { copy(tile, out, job.batch, job.head, position, 0); });
            }
#endif
            for (unsigned turn = 0; turn < heads_per_job; ++turn) {
                const unsigned head = for_keys ? query_head + turn : key_head;
                for (int step = 0; step < job.steps; ++step) {
                    OPARG_UNROLL
                    for (int next = 0; next < 2; ++next, ++item) {
                        others.push(item, [&](auto& tile, auto& copy) {
                            copy(tile, next == terms_at ? other_terms : other_factors, job.batch, head, job.at(step), 0);
#if FOR_KEYS
                            auto& set = memory.statistics[item / 2 % memory.sets];
                            // A job that sees nothing may have its tile anywhere.
                            const int first = (job.at(step) + shift_of(job)) & ~3;
                            if (next == factors_at) copy(set, statistics, job.batch, head, 0, first);
#endif
                        });
                    }
                }
            }
        }
    };

    const auto consume = [&] {
        const unsigned group = tile::group_index(), warp = uniform(tile::warp_index());
        for (unsigned round = 0, item = 0; jobs.has(round); ++round) {
            const Job job = find_job(round);
            const Sight sight(job, warp);
            auto score_of = SCORER(job.batch, job.head);
#if FOR_KEYS
            auto& own = memory.own.await(round);
            const auto statistic = [&](unsigned row) {
                const float* const set = memory.statistics[item / 2 % memory.sets] + row * side;
                return tile::load<float, 1, side>(tile::Matrix<const float, 2, unsigned>{set, 1, side, 0, 1});
            };
#else
            Registers<float, 16, 1> known[2];
            known[0] = tile::load<float, 16, 1>(tile::matrix(as_heads(logsumexp), job.batch, job.head).from(sight.position, 0));
            auto& own = memory.own.await(round);
            for (int next = 0; next < height / side; ++next, ++item) {
                const auto& results = others.await(item);
                if (next == 16 * warp / side) {
                    known[1] = dot_products<Size>(tile::rows<16>(results, warp % (side / 16)),
                                                  tile::rows<16>(own.terms[group], warp % tile::group_warps));
                }
                others.release(item);
            }
            // A mask's huge numbers would overflow in another base.
            known[0] = tile::map([](float log) { return log == -INFINITY ? 0 : Masked ? log : log * log2_e; }, known[0]);
            for (int row = 0; row < 2; ++row) {
                const auto rows = tile::matrix(statistics, job.batch, job.head);
                const unsigned first = sight.position + shift_of(job);
                tile::store([&](unsigned query, unsigned) { return rows(row, first + query); }, known[row]);
                const auto gap = [&](unsigned at, unsigned) { return tile::Place<float>{rows(row, at).address, at < first}; };
                if (sight.position == 0) tile::store(gap, Registers<float, 16, 1>(0));
            }
            const auto statistic = [&](unsigned row) { return known[row]; };
#endif
            const auto weigh = [&](const Scores& products, int first) {
                const auto weight = [&](unsigned row, int column, float product, float log) {
                    if (!Masked) return power_of_two(fmaf(product, score_of.scale * log2_e, -log));
                    const Index own = sight.position + row, other = first + column;
                    return power_of_two((score_of(product, for_keys ? other : own, for_keys ? own : other) - log) * log2_e);
                };
                const Scores weights = tile::map_at(weight, products, statistic(0));
                return Masked || sight.covers(first) ? weights : sight.mask(weights, first, 0);
            };

            Registers<float, 16, Size> factor_sums, term_sums;
            Scores weights, gradients;
            for (unsigned turn = 0; turn < heads_per_job; ++turn) {
                score_of.mask = head_of<1, const Mask, Index>(mask, job.batch, job.head * heads_per_job + turn);
                for (int step = 0; step < job.steps; ++step, item += 2) {
                    const auto& factors = others.await(item + factors_at);
                    tile::start_product(weights, own.factors[group], tile::transposed(factors), false);
                    if constexpr (writes_factors) {
                        tile::start_product(gradients, own.terms[group], tile::transposed(others.await(item)), false);
                    }
                    tile::finish_products<writes_factors>(weights);
                    weights = weigh(weights, job.at(step));
                    if constexpr (writes_factors) tile::finish_products(gradients);
                    if constexpr (!writes_factors || !writes_terms) others.release(item);

                    const auto slope = [](float weight, float gradient, float delta) { return weight * (gradient - delta); };
                    if constexpr (writes_factors) gradients = tile::map(slope, weights, gradients, statistic(1));
                    const auto rounded_weights = tile::convert<T>(weights);
                    const auto rounded_gradients = tile::convert<T>(gradients);
                    if constexpr (writes_terms) {
                        tile::start_product(term_sums, rounded_weights, others.await(item + terms_at));
                    }
                    if constexpr (writes_factors) tile::start_product(factor_sums, rounded_gradients, factors);
                    if constexpr (writes_terms) tile::finish_products<writes_factors>(term_sums);
                    if constexpr (writes_terms && writes_factors) others.release(item);
                    if constexpr (writes_factors) tile::finish_products(factor_sums);
                    others.release(item + 1);
                }
            }

            // The sums leave through the tiles that the group has done with.
            const auto store = [&](const auto& map, auto& spare, auto sums) {
                if (for_keys ? key_lengths : query_lengths) sums = sight.only_live(sums, 0);
                auto& staging = reinterpret_cast<tile::Shared<Out, 64, STAGING_COLUMNS>&>(spare);
                tile::start_store(map, staging, sums, job.batch, job.head, job.position + 64 * group, 0);
            };
            const auto scaled = [&](float sum) { return sum * score_of.scale; };
            if constexpr (writes_terms) store(grad_terms, own.terms[group], term_sums);
            if constexpr (writes_factors) store(grad_factors, own.factors[group], tile::map(scaled, factor_sums));
            tile::finish_stores();
            memory.own.release(round);
        }
    };
    tile::specialize<groups>(produce, consume);
}
