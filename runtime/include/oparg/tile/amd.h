// Products by CDNA's MFMA and RDNA's WMMA, with results of 16 by 16.
//
// Those give a lane some rows of one column. So the operands swap places, which gives it some columns of one row. The
// right operand's rows are dealt to the lanes in the order that makes those columns neighbours.
#ifndef OPARG_TILE_AMD_H
#define OPARG_TILE_AMD_H

namespace oparg::tile::detail {

template <class T> constexpr bool has_instruction = false;

// For host devices, and for GPUs with no matrix cores.
template <class Sums, class Left, class Right> OPARG_INLINE void multiply_on_cores(Sums&, const Left&, const Right&);
template <class T, int Depth, class Sums, class Left, class Right>
OPARG_INLINE void multiply_computed_on_cores(Sums&, const Left&, const Right&);

#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x16f16) || \
    (OPARG_WARP_SIZE == 32 && (defined(__GFX11__) || __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)))

template <class T, int Width> using Native = T __attribute__((ext_vector_type(Width)));

// An operand as several of what an instruction takes.
template <class Piece, class Operand> OPARG_INLINE auto pieces(const Operand& operand) {
    struct Pieces { Piece at[sizeof(Operand) / sizeof(Piece)]; };
    return __builtin_bit_cast(Pieces, operand);
}

// Defines `add_step` for one type: `call` adds the product of each `a` and `b` to `sums`.
#define OPARG_INSTRUCTION(T, Sum, Piece, call)                                                            \
    template <> constexpr bool has_instruction<T> = true;                                                 \
    OPARG_INLINE void add_step(Native<Sum, own_sums>& sums, const Operand<T>& first, const Operand<T>& second) { \
        const auto firsts = pieces<Piece>(first), seconds = pieces<Piece>(second);                        \
        OPARG_UNROLL                                                                                      \
        for (unsigned next = 0; next < sizeof(first) / sizeof(Piece); ++next) {                           \
            const Piece a = firsts.at[next], b = seconds.at[next];                                        \
            sums = __builtin_amdgcn_##call;                                                               \
        }                                                                                                 \
    }

// The terms of a step, and the sums of an instruction that each lane has.
constexpr int depth = neighbours * lanes_across, own_sums = 256 / warp_size;

// On gfx11 a lane has all of a step's terms. Elsewhere the lanes of a row share them.
#ifdef __GFX11__
constexpr int own_terms = depth;
#else
constexpr int own_terms = neighbours;
#endif
template <class T> using Operand = Vector<T, own_terms>;

using Halves4 = Native<_Float16, 4>;
using Halves8 = Native<_Float16, 8>;
using Halves16 = Native<_Float16, 16>;
using Bfloats8 = Native<__bf16, 8>;
using Shorts4 = Native<short, 4>;
using Shorts8 = Native<short, 8>;
using Shorts16 = Native<short, 16>;
using Ints2 = Native<int, 2>;
using Ints4 = Native<int, 4>;

#if defined(__GFX11__)
OPARG_INSTRUCTION(f16, float, Halves16, wmma_f32_16x16x16_f16_w32(a, b, sums))
OPARG_INSTRUCTION(bf16, float, Shorts16, wmma_f32_16x16x16_bf16_w32(a, b, sums))
OPARG_INSTRUCTION(int8_t, int, Ints4, wmma_i32_16x16x16_iu8_w32(true, a, true, b, sums, false))
#elif defined(__GFX12__)
OPARG_INSTRUCTION(f16, float, Halves8, wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums))
OPARG_INSTRUCTION(bf16, float, Shorts8, wmma_f32_16x16x16_bf16_w32_gfx12(a, b, sums))
OPARG_INSTRUCTION(int8_t, int, Ints2, wmma_i32_16x16x16_iu8_w32_gfx12(true, a, true, b, sums, false))
OPARG_INSTRUCTION(f8e4m3, float, Ints2, wmma_f32_16x16x16_fp8_fp8_w32_gfx12(a, b, sums))
OPARG_INSTRUCTION(f8e5m2, float, Ints2, wmma_f32_16x16x16_bf8_bf8_w32_gfx12(a, b, sums))
#elif defined(__gfx950__)
OPARG_INSTRUCTION(f16, float, Halves8, mfma_f32_16x16x32_f16(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(bf16, float, Bfloats8, mfma_f32_16x16x32_bf16(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(float, float, float, mfma_f32_16x16x4f32(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(int8_t, int, long, mfma_i32_16x16x32_i8(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(f8e4m3, float, long, mfma_f32_16x16x32_fp8_fp8(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(f8e5m2, float, long, mfma_f32_16x16x32_bf8_bf8(a, b, sums, 0, 0, 0))
#else
OPARG_INSTRUCTION(f16, float, Halves4, mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(float, float, float, mfma_f32_16x16x4f32(a, b, sums, 0, 0, 0))
#ifndef __gfx908__
OPARG_INSTRUCTION(bf16, float, Shorts4, mfma_f32_16x16x16bf16_1k(a, b, sums, 0, 0, 0))
#endif
#if defined(__gfx908__) || defined(__gfx90a__)
OPARG_INSTRUCTION(int8_t, int, int, mfma_i32_16x16x16i8(a, b, sums, 0, 0, 0))
#else
OPARG_INSTRUCTION(int8_t, int, long, mfma_i32_16x16x32_i8(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(f8e4m3fnuz, float, long, mfma_f32_16x16x32_fp8_fp8(a, b, sums, 0, 0, 0))
OPARG_INSTRUCTION(f8e5m2fnuz, float, long, mfma_f32_16x16x32_bf8_bf8(a, b, sums, 0, 0, 0))
#endif
#endif
#undef OPARG_INSTRUCTION

// The column of the sums that this lane feeds, in the instruction of this number along a strip.
OPARG_INLINE unsigned column_fed(Lane lane, int instruction) {
#ifdef __GFX11__
    const unsigned across = lane.down % 2, own = lane.down / 2;
#else
    const unsigned across = lane.down / own_sums, own = lane.down % own_sums;
#endif
    return Lane{0, across}.column(instruction * own_sums) + own;
}

// From the terms that the register layout gives this lane.
template <class T> OPARG_INLINE Operand<T> as_operand(Lane lane, const Vector<T, neighbours>& own) {
#ifdef __GFX11__
    const auto words = pieces<int>(own);
    constexpr int count = sizeof(own) / 4;
    int both[2 * count];
    OPARG_UNROLL
    for (int at = 0; at < count; ++at) {
        const int word = words.at[at], other = dpp::from_other_row(word);
        both[at] = lane.across == 0 ? word : other;
        both[count + at] = lane.across == 0 ? other : word;
    }
    return __builtin_bit_cast(Operand<T>, both);
#else
    return own;
#endif
}

template <class Part> OPARG_INLINE auto read_operand(Lane lane, const Part& part, unsigned row, int step) {
    if constexpr (own_terms == depth && !Part::is_transposed) return read<depth>(part, row, step);
    else return as_operand(lane, read<neighbours>(part, row, step + lane.column(0)));
}

template <class Tile> OPARG_INLINE auto left_operand(Lane lane, const Tile& tile, int strip, int step) {
    if constexpr (in_registers<Tile>) return as_operand(lane, tile.vectors_[strip][step / depth]);
    else return read_operand(lane, tile, lane.row(strip), step);
}

// `left(strip, step)` and `right(column, step)` give this lane's operands.
template <class T, int Depth, class Sums, class Left, class Right>
OPARG_INLINE void multiply_operands(Lane lane, Sums& sums, Left left, Right right) {
    OPARG_UNROLL
    for (int step = 0; step < Depth; step += depth) {
        Operand<T> lefts[Sums::own_rows_];
        OPARG_UNROLL
        for (int strip = 0; strip < sums.own_rows_; ++strip) lefts[strip] = left(strip, step);
        OPARG_UNROLL
        for (int instruction = 0; instruction < Sums::columns / 16; ++instruction) {
            const auto rights = right(column_fed(lane, instruction), step);
            OPARG_UNROLL
            for (int strip = 0; strip < sums.own_rows_; ++strip) {
                Native<typename Sums::Element, own_sums> own;
                OPARG_UNROLL
                for (int at = 0; at < own_sums; ++at) own[at] = sums.own_(strip, instruction * own_sums + at);
                add_step(own, rights, lefts[strip]);
#if OPARG_WARP_SIZE == 32
                // ROCm 6.3 would put a WMMA off until its result is used, even into a branch that only some lanes take.
                asm volatile("" : "+v"(own));
#endif
                OPARG_UNROLL
                for (int at = 0; at < own_sums; ++at) sums.own_(strip, instruction * own_sums + at) = own[at];
            }
        }
    }
}

template <class Sums, class Left, class Right>
OPARG_INLINE void multiply_on_cores(Sums& sums, const Left& left, const Right& right) {
    const Lane lane = Lane::own();
    multiply_operands<typename Left::Element, Left::columns>(
        lane, sums, [&](int strip, int step) { return left_operand(lane, left, strip, step); },
        [&](unsigned column, int step) { return read_operand(lane, right, column, step); });
}

template <class T, int Depth, class Sums, class Left, class Right>
OPARG_INLINE void multiply_computed_on_cores(Sums& sums, const Left& left, const Right& right) {
    const Lane lane = Lane::own();
    const unsigned first = lane.column(0);
    multiply_operands<T, Depth>(
        lane, sums, [&](int strip, int step) { return as_operand(lane, left(lane.row(strip), step + first)); },
        [&](unsigned column, int step) { return as_operand(lane, right(column, step + first)); });
}

#endif

}  // namespace oparg::tile::detail

#endif
