#include "window.h"

// columns[group, place, tap, channel] is what that tap of that output position reads, or 0 for padding.
// A thread takes one position and a vector of Width channels, for all taps.
template <class Bits, int Width, int Rank, class Index>
__global__ void unfold(View<const Bits, Rank, Index> input, View<Bits, 4, Index> columns, Window window,
                       bool channels_inner) {
    oparg::await_prior_kernels();
    for_each_site<Width, Rank>(window, input.dims[Rank - 1], channels_inner, [&](const Site<Rank, Index>& site) {
        const Index group = columns.dims[0] == 1 ? 0 : site.channel() / columns.dims[3];
        Bits* target = &columns(group, site.place, 0, site.channel() - group * columns.dims[3]);
        site.taps(window).walk(input.dims, site.channel(), [&](auto, auto at, bool inside) {
            Vector<Bits, Width> values{};
            if (inside) values = oparg::load<Width>(&input[at]);
            oparg::store(target, values);
            target += columns.strides[2];
        });
    });
}
