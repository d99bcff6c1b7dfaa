// Correlations with few channels in a group. A thread takes a vector of Width outputs. Output channels share their
// input channels, unless each group has one of both: those are then a vector too.
#include "window.h"

// Padding is multiplied like any zero, so that it makes NaN of an infinite factor, as a matrix product does.
template <bool IsVector, class Sum, int Width, class T, class Index>
OPARG_INLINE void add_products(Vector<Sum, Width>& sums, const T* inputs, Index apart, bool inside, bool is_depthwise,
                               const Vector<T, Width>& factors) {
    Vector<Sum, Width> left{};
    if (inside && (Width == 1 || is_depthwise)) {
        left = oparg::convert<Sum>(load_channels<Width, IsVector>(inputs, apart));
    } else if (inside) {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) left[lane] = oparg::cast<Sum>(*inputs);
    }
    const auto right = oparg::convert<Sum>(factors);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) sums[lane] += left[lane] * right[lane];
}

// A site's sums. A group has `reads` input channels and `writes` output channels.
template <class Sum, int Width, bool IsVector = true, class T, int Rank, class Index>
OPARG_INLINE Vector<Sum, Width> sums_at(const Site<Rank, Index>& site, const View<const T, Rank, Index>& input,
                                        const View<const T, Rank, Index>& filter, const Window& window, Index reads,
                                        Index writes, bool is_transposed) {
    constexpr int last = Rank - 1;
    const Index channel = site.channel(), group = writes == 1 ? channel : channel / writes;
    const Index row = is_transposed ? group * reads : channel;
    const Index column = is_transposed ? channel - group * writes : 0;
    const T* weights = filter.data + (row * filter.strides[0] + column * filter.strides[last]);
    const Index weight_step = is_transposed ? filter.strides[0] : filter.strides[last];
    Vector<Sum, Width> sums{};
    const auto taps = site.taps(window);
    const auto add_taps = [&](bool of_input) {
        taps.walk(input.dims, group * reads, [&](auto tap, auto at, bool inside) {
            if (inside != of_input) return;
            const T *value = &input[at], *weight = weights + (&filter[tap] - filter.data);
            const Index apart = input.strides[last];
            add_products<IsVector>(sums, value, apart, of_input, writes == 1, oparg::load<Width>(weight));
#pragma unroll 1
            for (Index read = 1; read < reads; ++read) {
                const auto factors = oparg::load<Width>(weight + read * weight_step);
                add_products<IsVector>(sums, value + read * apart, apart, of_input, false, factors);
            }
        });
    };
    add_taps(true);
    // Padding has its own pass, which keeps the first one fast. A transposed correlation has no such terms.
    if (!is_transposed && taps.reaches_padding(input.dims)) add_taps(false);
    return sums;
}

template <class T, class Wide, class Out, int Width, bool IsVector, int Rank, class Index>
__global__ void correlate(View<const T, Rank, Index> input, View<const T, Rank, Index> filter,
                          View<const T, 1, Index> bias, View<Out, Rank, Index> output, Window window, Index reads,
                          Index writes, bool channels_inner, bool is_transposed) {
    oparg::await_prior_kernels();
    for_each_site<Width, Rank>(window, output.dims[Rank - 1], channels_inner, [&](const Site<Rank, Index>& site) {
        auto sums = sums_at<Total<Wide>, Width, IsVector>(site, use_here(input), use_here(filter), window, reads,
                                                          writes, is_transposed);
        if (bias.data) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) sums[lane] += Total<Wide>(bias(site.channel() + lane));
        }
        const auto& results = use_here(output);
        store_channels<IsVector>(&results[site.at], results.strides[Rank - 1], oparg::convert<Out>(sums));
    });
}

// Follows a transposed correlation that was done as a matrix product, in which the terms that do not exist were zeros.
// An infinite weight makes NaN of those, so each NaN at an edge is worked out again. A thread takes Share channels.
template <class T, class Wide, class Out, int Share, int Rank, class Index>
__global__ void mend_edges(View<const T, Rank, Index> input, View<const T, Rank, Index> filter,
                           View<Out, Rank, Index> output, Window window, Index reads, Index writes,
                           bool channels_inner) {
    oparg::await_prior_kernels();
    const Index channels = output.dims[Rank - 1];
    for_each_site<Share, Rank>(window, channels + Share - 1, channels_inner, [&](Site<Rank, Index> site) {
        if (!site.taps(window).reaches_padding(input.dims)) return;
        const Index count = min(channels - site.channel(), Index(Share));
        const auto& results = use_here(output);
        bool has_nan = false;
#pragma unroll
        for (Index own = 0; own < Share; ++own) {
            has_nan |= isnan(Wide((&results[site.at])[min(own, count - 1) * results.strides[Rank - 1]]));
        }
#pragma unroll 1
        for (Index own = 0; has_nan && own < count; ++own, ++site.at[Rank - 1]) {
            if (!isnan(Wide(results[site.at]))) continue;
            const auto sums = sums_at<Wide, 1>(site, use_here(input), use_here(filter), window, reads, writes, true);
            results[site.at] = oparg::cast<Out>(sums[0]);
        }
    });
}

// The filter's gradient. Along each dim, the output positions are dealt out in turn to `parts[axis]` parts.
// `sums` holds one filter for each part, one after another along its first dim.
template <class T, class Wide, class Out, int Width, bool IsVector, int Rank, class Index>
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
        const bool is_inner = use_here(int(channels_inner));
        const Index channel = (is_inner ? minor : major) * Width, part = is_inner ? major : minor;
        auto entry = use_here(sums).position(index / inner % entries);

        Box<Rank, Index> places;
        Index rest = part;
        const Window& slides = use_here(window);
        const auto& counts = use_here(parts);
#pragma unroll
        for (int axis = last - 1; axis >= 0; --axis) {
            const Slide& slide = slides.along[axis];
            const Index origin = Index(slide.offset) + entry[axis] * Index(slide.dilation);
            const Index count = counts[axis];
            places.lines[axis] = {rest % count, Index(slide.outputs), count, origin, Index(slide.stride)};
            rest /= count;
        }
        Vector<Total<Wide>, Width> own{};
        const Index read = channel / writes * use_here(sums).dims[last] + entry[last];
        const auto &inputs = use_here(input), &outputs = use_here(output);
        places.walk(inputs.dims, read, [&](auto place, auto at, bool inside) {
            place[last] = channel;
            const auto factors = load_channels<Width, IsVector>(&outputs[place], outputs.strides[last]);
            add_products<IsVector>(own, &inputs[at], inputs.strides[last], inside, writes == 1, factors);
        });
        const auto& to = use_here(sums);
        entry[0] = part * outputs.dims[last] + channel;
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) (&to[entry])[lane * to.strides[0]] = oparg::cast<Out>(own[lane]);
    }
}
