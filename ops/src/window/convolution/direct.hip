// Correlations with few channels in a group. A thread takes Width output channels. They share their input channels,
// unless each group has one of both: those are then a vector too.
#include "window.h"

template <class Sum, int Width, class T>
OPARG_INLINE Vector<Sum, Width> load_inputs(const T* first, bool is_depthwise) {
    if (Width == 1 || is_depthwise) return oparg::convert<Sum>(oparg::load<Width>(first));
    Vector<Sum, Width> values;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) values[lane] = oparg::cast<Sum>(*first);
    return values;
}

template <class Sum, int Width, class T>
OPARG_INLINE void add_products(Vector<Sum, Width>& sums, const T* inputs, bool is_depthwise, const T* factors) {
    const auto left = load_inputs<Sum, Width>(inputs, is_depthwise);
    const auto right = oparg::convert<Sum>(oparg::load<Width>(factors));
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) sums[lane] += left[lane] * right[lane];
}

// A group has `reads` input channels and `writes` output channels.
template <class T, class Wide, class Out, int Width, int Rank, class Index>
__global__ void correlate(View<const T, Rank, Index> input, View<const T, Rank, Index> filter,
                          View<const T, 1, Index> bias, View<Out, Rank, Index> output, Window window, Index reads,
                          Index writes, bool channels_inner, bool is_transposed) {
    oparg::await_prior_kernels();
    constexpr int last = Rank - 1;
    for_each_site<Width, Rank>(window, output.dims[last], channels_inner, [&](const Site<Rank, Index>& site) {
        const Index channel = site.channel(), group = writes == 1 ? channel : channel / writes;
        const Index row = is_transposed ? group * reads : channel;
        const Index column = is_transposed ? channel - group * writes : 0;
        const T* weights = filter.data + (row * filter.strides[0] + column * filter.strides[last]);
        const Index weight_step = is_transposed ? filter.strides[0] : filter.strides[last];
        Vector<Total<Wide>, Width> sums{};
        site.taps(window).walk(input.dims, group * reads, [&](auto tap, auto at, bool inside) {
            if (!inside) return;
            const T *value = &input[at], *weight = weights + (&filter[tap] - filter.data);
            add_products(sums, value, writes == 1, weight);
#pragma unroll 1
            for (Index read = 1; read < reads; ++read) {
                add_products(sums, value + read * input.strides[last], false, weight + read * weight_step);
            }
        });
        if (bias.data) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) sums[lane] += oparg::cast<Total<Wide>>(bias(channel + lane));
        }
        oparg::store(&output[site.at], oparg::convert<Out>(sums));
    });
}

// The filter's gradient. Along each dim, the output positions are dealt out in turn to `parts[axis]` parts.
// `sums` holds one filter for each part, one after another along its first dim.
template <class T, class Wide, class Out, int Width, int Rank, class Index>
__global__ void sum_filter(View<const T, Rank, Index> input, View<const T, Rank, Index> output,
                           View<Out, Rank, Index> sums, Window window, oparg::Array<Index, Rank - 1> parts,
                           Index writes, bool channels_inner) {
    oparg::await_prior_kernels();
    constexpr int last = Rank - 1;
    const Index filters = output.dims[last], entries = sums.size() / sums.dims[0];
    const Index inner = channels_inner ? filters / Width : sums.dims[0] / filters;
    for (Index index : oparg::indices(sums.size() / Width)) {
        // Entries are in the middle, so that the threads of a block read the same lines of memory.
        const Index minor = index % inner, major = index / inner / entries;
        const Index channel = (channels_inner ? minor : major) * Width, part = channels_inner ? major : minor;
        auto entry = sums.position(index / inner % entries);

        Box<Rank, Index> places;
        Index rest = part;
#pragma unroll
        for (int axis = last - 1; axis >= 0; --axis) {
            const Slide& slide = window.along[axis];
            const Index origin = Index(slide.offset) + entry[axis] * Index(slide.dilation);
            places.lines[axis] = {rest % parts[axis], Index(slide.outputs), parts[axis], origin, Index(slide.stride)};
            rest /= parts[axis];
        }
        Vector<Total<Wide>, Width> own{};
        const Index read = channel / writes * sums.dims[last] + entry[last];
        places.walk(input.dims, read, [&](auto place, auto at, bool inside) {
            place[last] = channel;
            if (inside) add_products(own, &input[at], writes == 1, &output[place]);
        });
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            entry[0] = part * filters + channel + lane;
            sums[entry] = oparg::cast<Out>(own[lane]);
        }
    }
}
