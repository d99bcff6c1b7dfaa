// The maximum or the mean of each window, of any kind. A thread takes one output position and Width channels.
#include <limits>

#include "window.h"

// A site's taps. Of a window larger than the input it keeps only those inside, and one more at each end.
template <int Rank, class Index>
OPARG_INLINE Box<Rank, Index> nearby_taps(const Site<Rank, Index>& site, const Window& window,
                                          const Index (&dims)[Rank]) {
    auto box = site.taps(window);
#pragma unroll
    for (int axis = 1; axis < Rank - 1; ++axis) {
        Line<Index>& line = box.lines[axis];
        if (line.end <= dims[axis]) continue;
        const bool starts_before = line.origin > Index(-1) / 2;
        const Index last_before = starts_before ? ~line.origin / line.scale : 0;
        const bool starts_after = !starts_before && line.origin >= dims[axis];
        const Index first_after = starts_after ? 0 : (dims[axis] - 1 - line.origin) / line.scale + 1;
        line.first = last_before < line.end ? last_before : line.end - 1;
        line.end = first_after < line.end ? first_after + 1 : line.end;
    }
    return box;
}

template <class T, class Wide, class Id, int Width, bool IsVector, int Rank, class Index>
__global__ void max_pool(View<const T, Rank, Index> input, View<T, Rank, Index> out, View<Id, Rank, Index> indices,
                         Window window, bool channels_inner, bool pads_with_zeros) {
    oparg::await_prior_kernels();
    using Limits = std::numeric_limits<Wide>;
    constexpr Index padding = Index(-1);
    for_each_site<Width, Rank>(window, out.dims[Rank - 1], channels_inner, [&](const Site<Rank, Index>& site) {
        Vector<Wide, Width> best;
        Index from[Width];
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            best[lane] = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
            from[lane] = padding;
        }
        bool is_first = true;
        const auto& source = use_here(input);
        const Index apart = source.strides[Rank - 1];
        nearby_taps(site, window, source.dims).walk(source.dims, site.channel(), [&](auto, auto at, bool inside) {
            if (!inside && !pads_with_zeros) return;
            Vector<Wide, Width> values{};
            if (inside) values = oparg::convert<Wide>(load_channels<Width, IsVector>(&source[at], apart));
            const Index offset = place_in_image(source.dims, at);
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                const bool wins = is_first || values[lane] > best[lane] || values[lane] != values[lane];
                best[lane] = wins ? values[lane] : best[lane];
                from[lane] = !wins ? from[lane] : inside ? offset : padding;
            }
            is_first = false;
        });
        const auto& results = use_here(out);
        store_channels<IsVector>(&results[site.at], results.strides[Rank - 1], oparg::convert<T>(best));
        const auto& ids = use_here(indices);
        if (!ids.data) return;
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            (&ids[site.at])[lane * ids.strides[Rank - 1]] = from[lane] == padding ? Id(-1) : Id(from[lane]);
        }
    });
}

// How many of a site's taps are in the input or its padding.
template <int Rank, class Index>
OPARG_INLINE long long padded_taps(const Site<Rank, Index>& site, const Window& window, const Index (&dims)[Rank]) {
    long long count = 1;
#pragma unroll
    for (int axis = 1; axis < Rank - 1; ++axis) {
        const Slide& slide = use_here(window).along[axis];
        const long long start = slide.offset + (long long)site.at[axis] * slide.stride;
        const long long room = (long long)dims[axis] + slide.padding_after - start;
        count *= room < slide.taps ? room : slide.taps;
    }
    return count;
}

// A `divisor` of 0 stands for the number of taps that count.
template <class T, class Wide, class Out, int Width, bool IsVector, int Rank, class Index>
__global__ void avg_pool(View<const T, Rank, Index> input, View<Out, Rank, Index> out, Window window,
                         bool channels_inner, bool counts_padding, long long divisor) {
    oparg::await_prior_kernels();
    for_each_site<Width, Rank>(window, out.dims[Rank - 1], channels_inner, [&](const Site<Rank, Index>& site) {
        Vector<Total<Wide>, Width> sums{};
        Index count = 0;
        const auto& source = use_here(input);
        const Index apart = source.strides[Rank - 1];
        nearby_taps(site, window, source.dims).walk(source.dims, site.channel(), [&](auto, auto at, bool inside) {
            if (!inside) return;
            const auto values = oparg::convert<Total<Wide>>(load_channels<Width, IsVector>(&source[at], apart));
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) sums[lane] += values[lane];
            ++count;
        });
        const long long taps = counts_padding ? padded_taps(site, window, source.dims) : count ? count : 1;
        auto means = oparg::convert<Wide>(sums);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) means[lane] /= Wide(divisor ? divisor : taps);
        const auto& results = use_here(out);
        store_channels<IsVector>(&results[site.at], results.strides[Rank - 1], oparg::convert<Out>(means));
    });
}
