// A product of halves on matrix cores. Each operand is a batch of matrices whose columns are neighbours if Width is
// over 1; `block_product` says what the flags mean. `out` has a batch for each split.
#include "activations.h"
#include "block_product.h"

template <class T, class Out, class Index, int Width, bool LeftAlongInner, bool RightAlongInner, int OutWidth>
__global__ void __launch_bounds__(threads)
multiply_on_cores(oparg::View<const T, 3, Index> left, oparg::View<const T, 3, Index> right,
                  oparg::View<const T, 1, Index> bias, oparg::View<Out, 3, Index> out, Products products) {
    oparg::await_prior_kernels();
    const Share<Index> share(products);
    if (share.split >= products.splits) return;
    const Sums sums = block_product<T, LeftAlongInner, RightAlongInner>(
        products, share, tile::matrix<Width>(left, share.batch), tile::matrix<Width>(right, share.batch));

    // An absent bias has no columns, and so reads as zeros.
    const auto biases =
        tile::load<float, 1, warp_columns>(tile::matrix(oparg::use_here(bias)).from(0, share.warp_left()));
    const auto results =
        tile::matrix<OutWidth>(oparg::use_here(out), share.split * Index(products.batch) + share.batch);
    tile::store(results.from(share.warp_top(), share.warp_left()),
                tile::map([](float sum, float bias) { return ACTIVATION(sum + bias); }, sums, biases));
}
