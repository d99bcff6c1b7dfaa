// The views' last dim is a row. A thread takes `Width` pairs of one, or as many pairs of columns that are only copied.
template <class T, class Table, class Position, int Rank, class Index, int Width, bool Interleaved>
__global__ void rotate_at(oparg::View<const T, Rank, Index> input, oparg::View<const Table, 2, Index> cos,
                          oparg::View<const Table, 2, Index> sin, oparg::View<const Position, Rank, Index> positions,
                          oparg::View<T, Rank, Index> out, long long* fault) {
    using Wide = oparg::TypeOf<WIDE>;
    oparg::await_prior_kernels();
    constexpr int last = Rank - 1;
    const Index columns = input.dims[last], pairs = cos.dims[1];
    auto items = input;
    items.dims[last] = (columns + 2 * Width - 1) / (2 * Width);
    for (Index index : oparg::indices(items.size())) {
        auto first = items.position(index), second = first;
        const Index pair = first[last] * Width;
        const bool is_rotated = pair < pairs, is_split = is_rotated && !Interleaved;
        first[last] = is_split ? pair : 2 * pair;
        second[last] = first[last] + (is_split ? pairs : Width);
        const bool has_second = second[last] < columns;
        oparg::Vector<T, Width> halves[2] = {oparg::load<Width>(&input[first]),
                                             oparg::load<Width>(&input[has_second ? second : first])};
        const long long position = positions[first];
        if ((unsigned long long)position >= cos.dims[0]) {
            oparg::report(fault, position);
            halves[0] = halves[1] = {};
        } else if (is_rotated) {
            const auto cosines = oparg::load<Width>(&cos(position, pair)), sines = oparg::load<Width>(&sin(position, pair));
#pragma unroll
            for (int at = 0; at < Width; ++at) {
                T& a = Interleaved ? halves[2 * at / Width][2 * at % Width] : halves[0][at];
                T& b = Interleaved ? halves[(2 * at + 1) / Width][(2 * at + 1) % Width] : halves[1][at];
                const Wide x = Wide(a), y = Wide(b), c = Wide(cosines[at]), s = Wide(sines[at]);
                a = T(x * c - y * s);
                b = T(y * c + x * s);
            }
        }
        oparg::store(&out[first], halves[0]);
        if (has_second) oparg::store(&out[second], halves[1]);
    }
}
