// Products that a group of four warps makes together. On Hopper they go on while the warps do other work.
#ifndef OPARG_TILE_GROUP_PRODUCT_H
#define OPARG_TILE_GROUP_PRODUCT_H

#include <oparg/tile/product.h>
#include <oparg/tile/roles.h>
#if OPARG_TILE_HOPPER
#include <oparg/tile/hopper.h>
#endif

namespace oparg::tile {
namespace detail {

// Hopper's rule, which the host checks for it.
template <class Whole, int Rows, int Columns, bool Transposed>
OPARG_INLINE void check_part(const Part<Whole, Rows, Columns, Transposed>&) {
    using T = typename Whole::Element;
    constexpr int panel = panel_columns<T, Whole::columns>;
    static_assert(!Transposed || sizeof(T) > 1, "a group takes factors of one byte only with the inner dim as columns");
    static_assert(!Transposed || Rows % panel == 0 || panel % Rows == 0,
                  "a band of stored columns must be whole panels, or divide one");
}

template <class Sums, class Left, class Right>
OPARG_ROUTINE void multiply_as_group(Sums& sums, const Left& left, const Right& right, bool keeps) {
    using T = typename Left::Element;
    check_factors<in_registers<Left> ? 16 : 16 * group_warps, Sums, Left, Right>();
    static_assert(Sums::columns <= 256, "a group's sums have at most 256 columns");
    static_assert(!in_registers<Left> || sizeof(T) > 1, "a group takes factors of one byte only from shared memory");
    if constexpr (!in_registers<Left>) check_part(left);
    check_part(right);
#if OPARG_TILE_HOPPER
    if constexpr (has_instruction<T>) return start_on_cores(sums, left, right, keeps);
#endif
    if (!keeps) sums = Sums();
    if constexpr (in_registers<Left>) multiply(sums, left, right);
    else multiply(sums, rows<16>(left, warp_index() % group_warps), right);
}

}  // namespace detail

// Starts `sums += left · right`, or `sums = left · right` unless `keeps`. Each warp has 16 of the group's 64 rows of the
// sums. `left` is all 64 rows in shared memory, or the warp's own in registers. Nothing may use the sums, but a further
// product, or change the factors until the product is finished.
template <class Sum, int Columns, class Left, class Right>
OPARG_INLINE void start_product(Registers<Sum, 16, Columns>& sums, const Left& left, const Right& right,
                                bool keeps = true) {
    if constexpr (detail::in_registers<Left>) detail::multiply_as_group(sums, left, transposed(right), keeps);
    else detail::multiply_as_group(sums, detail::part_of(left), transposed(right), keeps);
}

// Waits for all but the latest `Pending` of the group's products. Only the sums that it is given may then be used.
template <int Pending = 0, class... Sums> OPARG_INLINE void finish_products([[maybe_unused]] Sums&... sums) {
#if OPARG_TILE_HOPPER
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
    (detail::pin(sums), ...);
#endif
}

}  // namespace oparg::tile

#endif
