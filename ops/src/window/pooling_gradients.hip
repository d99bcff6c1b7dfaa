// The gradients of pooling. A thread takes one position of the input and Width channels, and goes through the windows
// that cover it, so no two threads add to one element.
#include "window.h"

// The outputs whose windows span a site of the input.
template <int Rank, class Index>
OPARG_INLINE Box<Rank, Index> covering(const Site<Rank, Index>& site, const Window& window) {
    Box<Rank, Index> box;
    box.lines[0] = {0, 1, 1, site.at[0], 1};
#pragma unroll
    for (int axis = 1; axis < Rank - 1; ++axis) {
        const Slide& slide = use_here(window).along[axis];
        const Index padded = site.at[axis] - Index(slide.offset), stride = slide.stride;
        const Index reach = Index(slide.taps - 1) * Index(slide.dilation) + 1;
        const Index first = padded < reach ? 0 : (padded - reach) / stride + 1;
        box.lines[axis] = {first, min(padded / stride + 1, Index(slide.outputs)), 1, 0, 1};
    }
    return box;
}

// Writes to each site the sum of `share(site, at, gradients)` over the outputs `at` that cover it. `sites` is a window
// whose outputs are the input's positions.
template <class Wide, int Width, bool IsVector, class T, class Out, int Rank, class Index, class Share>
OPARG_INLINE void add_shares(const View<const T, Rank, Index>& grad_out, const View<Out, Rank, Index>& out,
                             const Window& window, const Window& sites, bool channels_inner, Share share) {
    for_each_site<Width, Rank>(sites, out.dims[Rank - 1], channels_inner, [&](const Site<Rank, Index>& site) {
        Vector<Wide, Width> sums{};
        const auto& source = use_here(grad_out);
        covering(site, window).walk(source.dims, site.channel(), [&](auto, auto at, bool) {
            const auto given = load_channels<Width, IsVector>(&source[at], source.strides[Rank - 1]);
            const auto shares = share(site, at, oparg::convert<Wide>(given));
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) sums[lane] += shares[lane];
        });
        const auto& results = use_here(out);
        store_channels<IsVector>(&results[site.at], results.strides[Rank - 1], oparg::convert<Out>(sums));
    });
}

template <class T, class Wide, class Out, class Id, int Width, bool IsVector, int Rank, class Index>
__global__ void max_pool_backward(View<const T, Rank, Index> grad_out, View<const Id, Rank, Index> indices,
                                  View<Out, Rank, Index> out, long long* fault, Window window, Window sites,
                                  bool channels_inner, long long image_size) {
    oparg::await_prior_kernels();
    const auto share = [&](const Site<Rank, Index>& site, auto at, Vector<Wide, Width> gradients) {
        const auto& source = use_here(indices);
        const auto ids = load_channels<Width, IsVector>(&source[at], source.strides[Rank - 1]);
        const long long own = place_in_image(use_here(out).dims, site.at);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            if (ids[lane] < -1 || ids[lane] >= image_size) oparg::report(fault, ids[lane]);
            if (ids[lane] != own) gradients[lane] = 0;
        }
        return gradients;
    };
    add_shares<Wide, Width, IsVector>(grad_out, out, window, sites, channels_inner, share);
}

// A `divisor` of 0 stands for the number of taps that count.
template <class T, class Wide, class Out, int Width, bool IsVector, int Rank, class Index>
__global__ void avg_pool_backward(View<const T, Rank, Index> grad_out, View<Out, Rank, Index> out, Window window,
                                  Window sites, bool channels_inner, bool counts_padding, long long divisor) {
    oparg::await_prior_kernels();
    const auto share = [&](const Site<Rank, Index>&, auto at, Vector<Wide, Width> gradients) {
        Wide taps = 1;
#pragma unroll
        for (int axis = 1; axis < Rank - 1; ++axis) {
            // These places count from the start of the padding.
            const Slide& slide = use_here(window).along[axis];
            const Index input_start = Index(-slide.offset), input_end = input_start + use_here(out).dims[axis];
            const Index start = at[axis] * Index(slide.stride), end = start + Index(slide.taps);
            taps *= Wide(counts_padding ? min(end, input_end + Index(slide.padding_after)) - start
                                        : min(end, input_end) - max(start, input_start));
        }
        const Wide factor = 1 / (divisor ? Wide(divisor) : taps);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) gradients[lane] *= factor;
        return gradients;
    };
    add_shares<Wide, Width, IsVector>(grad_out, out, window, sites, channels_inner, share);
}
