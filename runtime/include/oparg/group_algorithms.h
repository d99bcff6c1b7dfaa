// Reductions and scans over the lanes of a cooperative group. It is the last part of <hip/hip_cooperative_groups.h>.
#ifndef OPARG_GROUP_ALGORITHMS_H
#define OPARG_GROUP_ALGORITHMS_H

namespace cooperative_groups {

#define OPARG_COMBINER(name, result) \
    template <class Value> struct name { OPARG_INLINE Value operator()(Value a, Value b) const { return result; } };
OPARG_COMBINER(plus, a + b)
OPARG_COMBINER(less, b < a ? b : a)
OPARG_COMBINER(greater, a < b ? b : a)
OPARG_COMBINER(bit_and, a & b)
OPARG_COMBINER(bit_or, a | b)
OPARG_COMBINER(bit_xor, a ^ b)
#undef OPARG_COMBINER

template <unsigned Size, class Value, class Combine = plus<Value>>
OPARG_INLINE Value inclusive_scan(const lane_group<Size>& group, Value value, Combine combine = {}) {
    for (unsigned distance = 1; distance < group.size(); distance *= 2) {
        Value before = group.shfl_up(value, distance);
        if (distance <= group.thread_rank()) value = combine(before, value);
    }
    return value;
}

template <unsigned Size, class Value, class Combine = plus<Value>>
OPARG_INLINE Value exclusive_scan(const lane_group<Size>& group, Value value, Combine combine = {}) {
    const Value before = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() == 0 ? Value{} : before;
}

// Gives every member the result. In a tile, `combine` must be commutative.
template <unsigned Size, class Value, class Combine>
OPARG_INLINE Value reduce(const lane_group<Size>& group, Value value, Combine combine) {
    if constexpr (Size == 0) {
        return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
    } else {
#pragma unroll
        for (unsigned distance = Size / 2; distance > 0; distance /= 2) {
            Value other = group.shfl_xor(value, distance);
            value = combine(value, other);
        }
        return value;
    }
}

}  // namespace cooperative_groups

#endif
