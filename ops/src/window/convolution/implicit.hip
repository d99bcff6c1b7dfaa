// Correlations as products on matrix cores, which gather the unfolded input as they go. Channels are neighbours, in
// aligned vectors of 8 within each group. The window slides along the last `Axes` spatial dims.
#include "block_product.h"
#include "window.h"

template <class T, class Index> using Images = View<T, 5, Index>;
template <class T, class Index> using Matrices = View<T, 3, Index>;

// Takes the last digit from a number, in a base that may be any size.
template <class Index> OPARG_INLINE Index take_digit(Index& number, Index base) {
    const Index rest = number / base, digit = number - rest * base;
    number = rest;
    return digit;
}

// One group of the input as a source of tiles: a row for each output position, and a column for each tap and channel.
template <int Axes, class T, class Index>
OPARG_INLINE auto unfolded(const Images<const T, Index>& input, const Window& window, Index group, Index reads) {
    return [&input, &window, group, reads](Index place, Index column) {
        Index offset = group * reads + take_digit(column, reads);
        bool exists = true;
#pragma unroll
        for (int axis = 3; axis > 3 - Axes; --axis) {
            const Slide& slide = window.along[axis];
            const Index origin = Index(slide.offset) + take_digit(place, Index(slide.outputs)) * Index(slide.stride);
            const Index tap = axis == 4 - Axes ? column : take_digit(column, Index(slide.taps));
            const Index at = origin + tap * Index(slide.dilation);
            exists &= (at < input.dims[axis]) & (tap < Index(slide.taps));
            offset += at * input.strides[axis];
        }
        offset += place * input.strides[0];
        return tile::Place<const T, 8>{input.data + offset, exists && place < input.dims[0]};
    };
}

// `filter` has a matrix for each group, with a row for each output channel. The output's channels are in vectors of
// Width.
template <class T, class Out, class Index, int Axes, int Width>
__global__ void __launch_bounds__(threads)
correlate_on_cores(Images<const T, Index> input, Matrices<const T, Index> filter, View<const T, 2, Index> bias,
                   Images<Out, Index> output, Window window, Products products, Index reads) {
    oparg::await_prior_kernels();
    const Share<Index> share(products);
    if (share.split >= products.splits) return;
    const Index group = share.batch, writes = products.columns;
    const Sums sums = block_product<T, true, true>(products, share, unfolded<Axes>(input, window, group, reads),
                                                   tile::matrix<8>(filter, group));

    const auto biases = tile::load<float, 1, warp_columns>(tile::matrix(use_here(bias)).from(group, share.warp_left()));
    const auto& images = use_here(output);
    const auto results = [&](unsigned row, unsigned column) {
        Index place = share.warp_top() + row;
        const Index channel = share.warp_left() + column;
        Index offset = (group * writes + channel) * (Width > 1 ? 1 : images.strides[4]);
#pragma unroll
        for (int axis = 3; axis > 3 - Axes; --axis) {
            offset += take_digit(place, images.dims[axis]) * images.strides[axis];
        }
        offset += place * images.strides[0];
        return tile::Place<Out, Width>{images.data + offset, bool((place < images.dims[0]) & (channel < writes))};
    };
    tile::store(results, tile::map(oparg::Sum(), sums, biases));
}

// The filter's gradient. `gradients` has a matrix for each group, with a row for each output position. `sums` has one
// for each split and group, with a row for each output channel.
template <class T, class Index, int Axes>
__global__ void __launch_bounds__(threads)
sum_filter_on_cores(Images<const T, Index> input, Matrices<const T, Index> gradients, Matrices<float, Index> sums,
                    Window window, Products products, Index reads) {
    oparg::await_prior_kernels();
    const Share<Index> share(products);
    if (share.split >= products.splits) return;
    const Sums own = block_product<T, false, false>(products, share, tile::matrix<8>(gradients, share.batch),
                                                    unfolded<Axes>(input, window, share.batch, reads));
    const auto results = tile::matrix<4>(use_here(sums), share.split * Index(products.batch) + share.batch);
    tile::store(results.from(share.warp_top(), share.warp_left()), own);
}
