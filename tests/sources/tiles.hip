#include <oparg/tile.h>

namespace tile = oparg::tile;
template <class T, int Rank> using View = oparg::View<T, Rank, unsigned>;

constexpr int warps = 2;

// The same product of up to 64 by 64 and 64 by 96, from factors in each form. `a_turned` and `b_turned` are transposes.
template <class T, class Sum, int Width>
__global__ void __launch_bounds__(warps * oparg::warp_size)
products(View<const T, 2> a, View<const T, 2> a_turned, View<const T, 2> b, View<const T, 2> b_turned,
         View<Sum, 3> out) {
    __shared__ tile::Shared<T, 64, 64> left;
    __shared__ tile::Shared<T, 64, 96> right;
    auto& right_turned = *reinterpret_cast<tile::Shared<T, 96, 64>*>(&right);
    const unsigned warp = tile::warp_index();
    const auto fetch = [](auto& to, const auto& from) {
        return tile::start_copy<warps>(to, tile::matrix<Width>(from));
    };
    // The forms take turns at the bands of 32 columns.
    const auto multiply = [&](unsigned form, const auto& first, const auto& second) {
        tile::Registers<Sum, 32, 32> sums(1);
        tile::add_product(sums, first, tile::columns<32>(second, form % 3));
        tile::store(tile::matrix(out, form).from(32 * warp, 0), sums);
    };

    tile::finish_copies(fetch(left, a), fetch(right, b));
    multiply(0, tile::rows<32>(left, warp), right);
    multiply(1, tile::load<T, 32, 64>(tile::rows<32>(left, warp)), right);
    __syncthreads();
    tile::finish_copies(fetch(right_turned, b_turned));
    multiply(2, tile::rows<32>(left, warp), tile::transposed(right_turned));
    multiply(3, tile::load<T, 32, 64>(tile::matrix<Width>(a).from(32 * warp, 0)), tile::transposed(right_turned));
    __syncthreads();
    tile::finish_copies(fetch(left, a_turned));
    multiply(4, tile::rows<32>(tile::transposed(left), warp), tile::transposed(right_turned));
}

// For `x` of up to 64 by 96, of which each warp takes 32 rows: the rows' sums, each warp's maxima of the columns, and a
// transposed formula of them all within a band.
template <class T>
__global__ void __launch_bounds__(warps * oparg::warp_size)
summaries(View<const T, 2> x, View<float, 2> row_sums, View<float, 2> column_maxima, View<float, 2> turned) {
    __shared__ tile::Shared<float, 96, 64> results;
    const unsigned warp = tile::warp_index();
    const auto own = tile::load<float, 32, 96>(tile::matrix(x).from(32 * warp, 0));
    const auto sums = tile::reduce_rows(own, oparg::Sum());
    const auto maxima = tile::reduce_columns(own, oparg::Max());
    tile::store(tile::matrix(row_sums).from(32 * warp, 0), sums);
    tile::store(tile::matrix(column_maxima).from(warp, 0), maxima);

    const auto formula = [](unsigned row, unsigned column, float value, float sum, float maximum) {
        return value + 2 * sum + 3 * maximum + row + 0.5f * column;
    };
    const auto line = [](int start, int slope) {
        return tile::map_at([&](int row, unsigned, int) { return start + slope * row; }, tile::Registers<int, 32, 1>());
    };
    const auto band = tile::keep_columns(tile::map_at(formula, own, sums, maxima), line(-9, 3), line(110, -1), -7);
    tile::store(tile::rows<32>(tile::transposed(results), warp), band);
    __syncthreads();
    tile::store(tile::matrix(turned).from(48 * warp, 0), tile::load<float, 48, 64>(tile::rows<48>(results, warp)));
}
