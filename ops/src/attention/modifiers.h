// What a call may do to its scores and weights beyond a mask. `modifiers.rs` is the planner's side.
//
// Only a call that does any of it defines MODIFIED, as a sum of `1 << Modifier`. For others all of this is nothing.
#pragma once

#include "attention.h"

// A softmax before its first key.
template <class Wide> struct SoftmaxStart {
    Wide highest, total;
};

#ifndef MODIFIED

#define MODIFIERS_PARAMETER(Wide)
#define MODIFIERS Modifiers<decltype(scale_number), Index>()

constexpr bool is_modified = false, modifies_scores = false, has_soft_cap = false;

template <class Wide, class Index> struct HeadModifiers {
    static OPARG_INLINE Wide capped(Wide score) { return score; }
    static OPARG_INLINE Wide cap_slope(Wide) { return 1; }
    static OPARG_INLINE Wide biased(Wide score, Index, Index) { return score; }
    static OPARG_INLINE bool hides(Index, Index, Index, Index) { return false; }
    static OPARG_INLINE SoftmaxStart<Wide> start(Index) { return {-INFINITY, 0}; }
    static OPARG_INLINE Wide kept(Index, Index) { return 1; }
    static OPARG_INLINE Wide applied(Wide weight, Index, Index) { return weight; }
    template <class Factor> static OPARG_INLINE Factor for_results(Factor factor) { return factor; }
};

template <class Wide, class Index> struct Modifiers {
    static OPARG_INLINE Wide scaled(Wide scale, Index, Index) { return scale; }
    template <class Window> static OPARG_INLINE HeadModifiers<Wide, Index> of(Index, Index, const Window&) { return {}; }
};

#else

#include "dropout.h"
#include "modifier.h"

#define MODIFIERS_PARAMETER(Wide) , Modifiers<Wide, Index> modifiers
#define MODIFIERS modifiers

template <Modifier Which> constexpr bool has = (MODIFIED) >> Which & 1;

constexpr bool is_modified = true, has_soft_cap = has<SoftCap>;
constexpr bool modifies_scores = has<SoftCap> || has<Alibi> || has<BlockMask> || has<Scales>;

// A bit of a block mask stands for so many queries and keys.
constexpr unsigned mask_block = MASK_BLOCK;

template <class Wide, class Index> struct HeadModifiers;

template <class Wide, class Index> struct Modifiers {
    // A number for each batch entry and head, or for each group of neighbouring heads.
    using ByHead = oparg::View<const Wide, 2, Index>;

    Index heads;
    Wide soft_cap;
    ByHead alibi_slopes, sinks, query_scale, key_scale, value_scale;
    bool is_alibi_signed, is_alibi_from_the_end;
    Heads<const unsigned char, Index> block_mask;
    Dropout dropout;
    Heads<const oparg::TypeOf<DROPOUT_MASK>, Index> dropout_mask;
    const Wide* dropout_scale_tensor;
    Wide dropout_scale;
    // Weights are rounded relative to their query's highest score, which an earlier pass has found.
    oparg::View<const Wide, 3, Index> peaks;
    ByHead weight_scale, weight_descale;
    Wide largest_weight;

    OPARG_INLINE Wide own(const ByHead& numbers, Index batch, Index head) const {
        return numbers.data ? numbers(batch, head / (heads / numbers.dims[1])) : 1;
    }

    OPARG_INLINE Wide scaled(Wide scale, Index batch, Index head) const {
        return has<Scales> ? scale * own(query_scale, batch, head) * own(key_scale, batch, head) : scale;
    }

    template <class Window>
    OPARG_INLINE HeadModifiers<Wide, Index> of(Index batch, Index head, const Window& window) const {
        return {*this, batch, head, window.queries, window.keys, has<Alibi> ? own(alibi_slopes, batch, head) : 0};
    }
};

template <class Wide, class Index> struct HeadModifiers {
    using Offset = typename Signed<Index>::type;

    Modifiers<Wide, Index> all;
    Index batch, head, live_queries, live_keys;
    Wide slope;

    // Halves can afford an error of 1e-7 times the cap.
    OPARG_INLINE Wide bent(Wide score) const {
        if constexpr (!has<Coarse>) return tanh(score / all.soft_cap);
        else return 1 - __fdividef(2, 1 + power_of_two(score * (2 * log2_e / all.soft_cap)));
    }

    OPARG_INLINE Wide capped(Wide score) const { return has<SoftCap> ? all.soft_cap * bent(score) : score; }

    // The derivative of `capped`.
    OPARG_INLINE Wide cap_slope(Wide score) const { return has<SoftCap> ? 1 - bent(score) * bent(score) : 1; }

    OPARG_INLINE bool sees_block(Index query, Index key) const {
        return all.block_mask(batch, head, query / mask_block, key / mask_block / 8) >> key / mask_block % 8 & 1;
    }

    // Adds ALiBi's term, and applies the block mask. With one of those masks, both positions must exist.
    OPARG_INLINE Wide biased(Wide score, Index query, Index key) const {
        if constexpr (has<Alibi>) {
            const Index diagonal = query + (all.is_alibi_from_the_end ? live_keys - live_queries : 0);
            const Wide distance = Offset(key - diagonal);
            score += slope * (all.is_alibi_signed || distance < 0 ? distance : -distance);
        }
        if constexpr (has<BlockMask>) score = masked(score, sees_block(query, key));
        return score;
    }

    // Whether the block mask hides `count` keys from `key`, or those of them before `end`, from the block of `query`.
    OPARG_INLINE bool hides(Index query, Index key, Index count, Index end) const {
        return has<BlockMask> && !sees_block(query, key) && !sees_block(query, lesser<Index>(key + count, end) - 1);
    }

    // A sink is one more score, which has no value.
    OPARG_INLINE SoftmaxStart<Wide> start(Index query) const {
        if (query >= live_queries) return {-INFINITY, 0};
        const Wide sink = has<Sinks> ? all.own(all.sinks, batch, head) : -INFINITY;
        const Wide highest = has<RoundedWeights> ? Greater()(sink, all.peaks(batch, head, query)) : sink;
        return {highest, weight_of(sink, highest)};
    }

    // What dropout multiplies a weight by, for any positions.
    OPARG_INLINE Wide kept(Index query, Index key) const {
        if (!has<RandomDropout> && !has<DropoutMask>) return 1;
        Wide factor = all.dropout_scale_tensor ? *all.dropout_scale_tensor : all.dropout_scale;
        if (has<RandomDropout> && !all.dropout.keeps(size_t(batch) * all.heads + head, query, key)) factor = 0;
        if constexpr (has<DropoutMask>) {
            const auto& mask = all.dropout_mask;
            const bool exists = query < live_queries && key < live_keys;
            factor *= exists ? oparg::cast<Wide>(mask(batch, head, query, key)) : 0;
        }
        return factor;
    }

    // The weight that a value gets. The softmax's total counts the weight as it was.
    OPARG_INLINE Wide applied(Wide weight, Index query, Index key) const {
        if constexpr (has<RoundedWeights>) {
            const Wide scaled = weight * all.own(all.weight_scale, batch, head);
            const auto rounded = oparg::cast<oparg::TypeOf<WEIGHT>>(scaled > all.largest_weight ? all.largest_weight : scaled);
            weight = oparg::cast<Wide>(rounded) * all.own(all.weight_descale, batch, head);
        }
        return weight * kept(query, key);
    }

    template <class Factor> OPARG_INLINE Factor for_results(Factor factor) const {
        return has<Scales> ? factor * all.own(all.value_scale, batch, head) : factor;
    }
};

#endif
