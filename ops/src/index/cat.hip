template <class Bits, class Index> struct Part {
    const Bits* data;
    Index start, stride;
    int number;
};

// Joins the rows of several tensors. Threads follow the output, so that even short rows fill whole memory sectors.
// All counts are in vectors of Width elements. Part i fills the columns from `starts[i]` up to the next part's.
template <class Bits, int Width, int Items, int Capacity, class Index>
__global__ void cat(const oparg::TensorList<const Bits, Capacity> parts, Bits* out,
                    const oparg::Array<Index, Capacity> starts, const oparg::Array<Index, Capacity> strides,
                    Index rows, Index columns, Index out_stride) {
    oparg::await_prior_kernels();
    const Index count = rows * columns;
    const auto part_at = [&](Index column) {
        const auto part = [&](int i) { return Part<Bits, Index>{parts[i], starts[i], strides[i], i}; };
        if constexpr (Capacity <= 4) {
            // NVRTC would move short arrays to local memory if a variable indexed them.
            auto found = part(0);
#pragma unroll
            for (int i = 1; i < Capacity; ++i) {
                if (i < parts.size && starts[i] <= column) found = part(i);
            }
            return found;
        } else {
            int i = 0;
#pragma unroll
            for (int step = Capacity / 2; step > 0; step /= 2) {
                if (i + step < parts.size && starts[i + step] <= column) i += step;
            }
            return part(i);
        }
    };
    const auto address = [](const Part<Bits, Index>& part, Index row, Index column) {
        return part.data + size_t(row * part.stride + (column - part.start)) * Width;
    };

    if constexpr (oparg::warp_size == 1) {
        const auto own = oparg::indices(count);
        for (Index at = own.at, length; at < own.stop; at += length) {
            const Index row = at / columns, column = at % columns;
            const auto part = part_at(column);
            length = (part.number + 1 < parts.size ? starts[part.number + 1] : columns) - column;
            length = min(length, own.stop - at);
            memcpy(out + size_t(row * out_stride + column) * Width, address(part, row, column),
                   sizeof(Bits) * Width * length);
        }
    } else {
        // A thread's items are `share` apart. Stepping by that costs far less than dividing for each.
        const Index share = (count + Items - 1) / Items, row_step = share / columns, column_step = share % columns;
        for (Index first : oparg::indices(share)) {
            oparg::Vector<Bits, Width> values[Items];
            Index places[Items], row = first / columns, column = first - row * columns;
#pragma unroll
            for (int item = 0; item < Items; ++item) {
                // Past the end it reads the last row, so that no load waits for a branch.
                values[item] = oparg::load<Width>(address(part_at(column), row < rows ? row : rows - 1, column));
                places[item] = row * out_stride + column;
                row += row_step;
                column += column_step;
                if (column >= columns) {
                    column -= columns;
                    ++row;
                }
            }
#pragma unroll
            for (int item = 0; item < Items; ++item) {
                if (first + item * share < count) oparg::store(out + size_t(places[item]) * Width, values[item]);
            }
        }
    }
}
