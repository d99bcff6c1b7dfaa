// Runs the statements in ELEMENT_CODE for each element. Each Operand is a role times 256, plus a dtype.
#include "functions.h"
#include "role.h"

using oparg::Vector;

template <int Operand> constexpr Role role_of = Role(Operand / 256);
template <int Operand> using Stored = oparg::TypeOf<Operand % 256>;

template <int Operand, int Rank, class Index, Role = role_of<Operand>>
struct Parameter { using Type = oparg::View<const Stored<Operand>, Rank, Index>; };
template <int Operand, int Rank, class Index>
struct Parameter<Operand, Rank, Index, Scalar> { using Type = Stored<Operand>; };
template <int Operand, int Rank, class Index>
struct Parameter<Operand, Rank, Index, Axis> { using Type = oparg::Array<Index, Rank>; };
template <int Operand, int Rank, class Index>
struct Parameter<Operand, Rank, Index, Output> { using Type = oparg::View<Stored<Operand>, Rank, Index>; };
template <int Operand, int Rank, class Index>
struct Parameter<Operand, Rank, Index, Shared> : Parameter<Operand, Rank, Index, Output> {};

template <class T> OPARG_INLINE void compute(const T* x, T* y) { ELEMENT_CODE }

template <int Operand, class T, int Width, class Given, int Rank, class Index>
OPARG_INLINE void read(Vector<T, Width>& values, const Given& given, const oparg::Position<Rank, Index>& at) {
    if constexpr (role_of<Operand> == Input) {
        values = oparg::convert<T>(oparg::load<Width>(&given[at]));
    } else if constexpr (role_of<Operand> == Axis) {
        Index first = 0;
#pragma unroll
        for (int along = 0; along < Rank; ++along) first += at[along] * given[along];
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) values[lane] = oparg::cast<T>(first + lane * given[Rank - 1]);
    } else if constexpr (role_of<Operand> < Output) {
        T value;
        if constexpr (role_of<Operand> == Scalar) value = given;
        else value = oparg::cast<T>(given[at]);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) values[lane] = value;
    }
}

template <int Operand, class T, int Width, class Given, int Rank, class Index>
OPARG_INLINE void write(const Vector<T, Width>& values, const Given& given, const oparg::Position<Rank, Index>& at) {
    if constexpr (role_of<Operand> == Shared) {
#pragma unroll
        for (int along = 0; along < Rank; ++along) {
            if (given.strides[along] == 0 && at[along] != 0) return;
        }
        if (given.strides[Rank - 1] == 0) {
            given[at] = oparg::cast<Stored<Operand>>(values[0]);
            return;
        }
    }
    if constexpr (role_of<Operand> >= Output) oparg::store(&given[at], oparg::convert<Stored<Operand>>(values));
}

// Does the vectors that start at each position. All are read before any is written.
template <class T, int Width, int Items, int... Operands, class Position, class... Given>
OPARG_INLINE void apply(const Position (&at)[Items], const bool (&wanted)[Items], const Given&... given) {
    constexpr int count = sizeof...(Operands);
    constexpr int inputs = ((role_of<Operands> < Output) + ...);
    Vector<T, Width> values[Items][count];
#pragma unroll
    for (int item = 0; item < Items; ++item) {
        int next = 0;
        (read<Operands>(values[item][next++], given, at[item]), ...);
    }
#pragma unroll
    for (int item = 0; item < Items; ++item) {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            T own[count] = {};
#pragma unroll
            for (int i = 0; i < inputs; ++i) own[i] = values[item][i][lane];
            compute(own, own + inputs);
#pragma unroll
            for (int i = inputs; i < count; ++i) values[item][i][lane] = own[i];
        }
        int next = 0;
        if (wanted[item]) (write<Operands>(values[item][next++], given, at[item]), ...);
    }
}

template <class Last> OPARG_INLINE Last last_of(const Last& last) { return last; }
template <class First, class Second, class... Rest>
OPARG_INLINE auto last_of(const First&, const Second& second, const Rest&... rest) { return last_of(second, rest...); }

template <class T, int Width, int Items, int Rank, class Index, int... Operands>
__global__ void elementwise(typename Parameter<Operands, Rank, Index>::Type... given) {
    oparg::await_prior_kernels();
    using Position = oparg::Position<Rank, Index>;
    auto vectors = last_of(given...);
    const Index columns = vectors.dims[Rank - 1];
    vectors.dims[Rank - 1] /= Width;
    const Index count = vectors.size(), share = (count + Items - 1) / Items;
    for (Index first : oparg::indices(share)) {
        Position at[Items];
        bool wanted[Items];
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            // Past the end it reads the first item again, so that no load waits for a branch.
            wanted[item] = item == 0 || first + item * share < count;
            at[item] = vectors.position(wanted[item] ? first + item * share : first);
            at[item][Rank - 1] *= Width;
        }
        apply<T, Width, Items, Operands...>(at, wanted, given...);
    }
    if constexpr (Rank == 1 && Width > 1) {
        for (Index extra : oparg::indices(columns % Width)) {
            const Position at[] = {{{count * Width + extra}}};
            const bool wanted[] = {true};
            apply<T, 1, 1, Operands...>(at, wanted, given...);
        }
    }
}
