// Products by `mma.sync`. `host-warp32` runs the same code, with shuffles for the two instructions.
//
// An operand is 16 rows of 32 bytes: four matrices of 8 rows by 16 bytes, of which lane `l` has word `l % 4` of row
// `l / 4`. The order of the terms is free, so long as both operands keep it.
#ifndef OPARG_TILE_NVIDIA_H
#define OPARG_TILE_NVIDIA_H

namespace oparg::tile::detail {

#ifdef OPARG_NVIDIA

template <class T>
constexpr bool has_instruction = (__CUDA_ARCH__ >= 800 && traits::one_of<T, f16, bf16, int8_t>) ||
                                 (__CUDA_ARCH__ >= 890 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1204 &&
                                  traits::one_of<T, f8e4m3, f8e5m2>);

// Lane `l` points to row `l % 8` of matrix `l / 8`. Only halves can be transposed.
template <bool Transposed> OPARG_INLINE void load_matrices(unsigned (&words)[4], const void* row) {
    const unsigned address = __cvta_generic_to_shared(row);
#define OPARG_LOAD(suffix)                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory")
    if constexpr (Transposed) OPARG_LOAD(".trans");
    else OPARG_LOAD("");
#undef OPARG_LOAD
}

// Adds to 16 rows by 8 columns, given two matrices of the right operand.
template <class T, class Sum>
OPARG_INLINE void add_step(Vector<Sum, 2>& upper, Vector<Sum, 2>& lower, const unsigned (&left)[4],
                           const unsigned* right) {
#define OPARG_MULTIPLY(form, kind)                                                                         \
    asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : kind(upper[0]), kind(upper[1]), kind(lower[0]), kind(lower[1])                          \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
    if constexpr (traits::same<T, f16>) OPARG_MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    else if constexpr (traits::same<T, bf16>) OPARG_MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    else if constexpr (traits::same<T, f8e4m3>) OPARG_MULTIPLY("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
    else if constexpr (traits::same<T, f8e5m2>) OPARG_MULTIPLY("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
    else OPARG_MULTIPLY("m16n8k32.row.col.s32.s8.s8.s32", "+r");
#undef OPARG_MULTIPLY
}

#else

template <class T> constexpr bool has_instruction = traits::one_of<T, f16, bf16, int8_t, f8e4m3, f8e5m2>;

template <bool Transposed> __noinline__ void load_matrices(unsigned (&words)[4], const void* row) {
    for (int matrix = 0; matrix < 4; ++matrix) {
        const auto row_at = [&](unsigned at) { return (const uint16_t*)__shfl(uintptr_t(row), 8 * matrix + at); };
        const unsigned down = Lane::own().down, across = Lane::own().column(0);
        const uint16_t* const first = Transposed ? row_at(across) + down : row_at(down) + across;
        const uint16_t* const second = Transposed ? row_at(across + 1) + down : first + 1;
        memcpy(&words[matrix], first, 2);
        memcpy((char*)&words[matrix] + 2, second, 2);
    }
}

template <class T, class Sum>
__noinline__ void add_step(Vector<Sum, 2>& upper, Vector<Sum, 2>& lower, const unsigned (&left)[4],
                           const unsigned* right) {
    constexpr int count = 8 / sizeof(T);
    const auto from = [](uint64_t low, uint64_t high, unsigned lane) {
        return oparg::convert<Sum>(traits::bytes_as<Vector<T, count>>(__shfl(low | high << 32, lane)));
    };
    for (unsigned part = 0; part < 4; ++part) {
        const auto upper_row = from(left[0], left[2], 4 * Lane::own().down + part);
        const auto lower_row = from(left[1], left[3], 4 * Lane::own().down + part);
        for (int at = 0; at < 2; ++at) {
            const auto column = from(right[0], right[1], 4 * Lane::own().column(at) + part);
            for (int term = 0; term < count; ++term) {
                upper[at] += upper_row[term] * column[term];
                lower[at] += lower_row[term] * column[term];
            }
        }
    }
}

#endif

// The left operand's matrices go down first, and the right one's across, as the instruction takes them.
template <bool IsLeft> OPARG_INLINE unsigned lower_half(unsigned matrix) { return IsLeft ? matrix % 2 : matrix / 2; }
template <bool IsLeft> OPARG_INLINE unsigned right_half(unsigned matrix) { return IsLeft ? matrix / 2 : matrix % 2; }

// The operand at this corner of a tile. Unless `ByMatrices`, its terms are in the order that registers hold them in.
template <bool IsLeft, bool ByMatrices, class Tile>
OPARG_INLINE void load_operand(unsigned (&words)[4], const Tile& tile, int top, int left) {
    using T = typename Tile::Element;
    constexpr int half = 16 / sizeof(T), pairs = 2 / sizeof(T);
    if constexpr (ByMatrices && !in_registers<Tile>) {
        const unsigned lane = threadIdx.x % warp_size;
        const unsigned row = top + 8 * lower_half<IsLeft>(lane / 8);
        const unsigned column = left + half * right_half<IsLeft>(lane / 8);
        const auto place = Tile::is_transposed ? tile(row, column + lane % 8) : tile(row + lane % 8, column);
        load_matrices<Tile::is_transposed>(words, place.address);
    } else {
        OPARG_UNROLL
        for (int matrix = 0; matrix < 4; ++matrix) {
            const int row = top / 8 + lower_half<IsLeft>(matrix);
            const int first = (left + half * right_half<IsLeft>(matrix)) / 8;
            words[matrix] = 0;
            OPARG_UNROLL
            for (int next = 0; next < pairs; ++next) {
                Vector<T, 2> pair;
                if constexpr (in_registers<Tile>) pair = tile.vectors_[row][first + next];
                else pair = read<2>(tile, Lane::own().row(row), Lane::own().column(2 * (first + next)));
                words[matrix] |= traits::bytes_as<unsigned>(pair) << 16 * next;
            }
        }
    }
}

template <class Tile> OPARG_INLINE constexpr bool is_stored_by_rows() {
    if constexpr (in_registers<Tile>) return false;
    else return !Tile::is_transposed;
}

template <class Sums, class Left, class Right>
OPARG_INLINE void multiply_on_cores(Sums& sums, const Left& left, const Right& right) {
    using T = typename Left::Element;
    constexpr bool by_matrices = sizeof(T) == 2 || (is_stored_by_rows<Left>() && is_stored_by_rows<Right>());
    constexpr int strips = Sums::rows / 16;
    OPARG_UNROLL
    for (int step = 0; step < Left::columns; step += 32 / sizeof(T)) {
        unsigned lefts[strips][4], rights[4];
        OPARG_UNROLL
        for (int strip = 0; strip < strips; ++strip) {
            load_operand<true, by_matrices>(lefts[strip], left, 16 * strip, step);
        }
        OPARG_UNROLL
        for (int column = 0; column < Sums::columns; column += 16) {
            load_operand<false, by_matrices>(rights, right, column, step);
            OPARG_UNROLL
            for (int next = 0; next < 2 * strips; ++next) {
                const int strip = next / 2, half = next % 2, vector = column / 8 + half;
                auto &upper = sums.vectors_[2 * strip][vector], &lower = sums.vectors_[2 * strip + 1][vector];
                add_step<T>(upper, lower, lefts[strip], rights + 2 * half);
            }
        }
    }
}

template <class T, int Depth, class Sums, class Left, class Right>
OPARG_INLINE void multiply_computed_on_cores(Sums& sums, const Left& left, const Right& right) {
    using Words = Vector<unsigned, 2 * sizeof(T)>;
    const Lane lane = Lane::own();
    OPARG_UNROLL
    for (unsigned step = 0; step < Depth; step += 8 * lanes_across) {
        const unsigned first = step + 8 * lane.across;
        Words rows[Sums::own_rows_];
        OPARG_UNROLL
        for (int row = 0; row < sums.own_rows_; ++row) rows[row] = traits::bytes_as<Words>(left(lane.row(row), first));
        OPARG_UNROLL
        for (int vector = 0; vector < Sums::columns / 8; ++vector) {
            const Words column = traits::bytes_as<Words>(right(lane.row(vector), first));
            // An instruction takes two words of each lane's row.
            OPARG_UNROLL
            for (unsigned word = 0; word < 2 * sizeof(T); word += 2) {
                OPARG_UNROLL
                for (int row = 0; row < sums.own_rows_; row += 2) {
                    const Words &upper = rows[row], &lower = rows[row + 1];
                    const unsigned lefts[4] = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
                    add_step<T>(sums.vectors_[row][vector], sums.vectors_[row + 1][vector], lefts, column.data + word);
                }
            }
        }
    }
}

}  // namespace oparg::tile::detail

#endif
