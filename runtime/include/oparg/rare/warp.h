// Matches and reductions within a warp, and masks of lanes.
#ifndef OPARG_RARE_WARP_H
#define OPARG_RARE_WARP_H

#include <oparg/lanes.h>

// As in `oparg/amd.h`, new names keep hiprtc's own from being chosen.
#ifdef OPARG_AMD
#define __match_any_sync oparg_match_any_sync
#define __match_all_sync oparg_match_all_sync
#define __match_any oparg_match_any
#define __match_all oparg_match_all
#define __reduce_add_sync oparg_reduce_add_sync
#define __reduce_min_sync oparg_reduce_min_sync
#define __reduce_max_sync oparg_reduce_max_sync
#define __reduce_and_sync oparg_reduce_and_sync
#define __reduce_or_sync oparg_reduce_or_sync
#define __reduce_xor_sync oparg_reduce_xor_sync
#endif

OPARG_FALLBACK unsigned long long __lanemask_eq() { return 1ull << __lane_id(); }
OPARG_FALLBACK unsigned long long __lanemask_lt() { return __lanemask_eq() - 1; }
OPARG_FALLBACK unsigned long long __lanemask_gt() {
    return oparg::lanes::lowest(OPARG_WARP_SIZE) & ~oparg::lanes::lowest(__lane_id() + 1);
}

template <class Mask, class Value> OPARG_INLINE unsigned long long __match_any_sync(Mask mask, Value value) {
    if constexpr (OPARG_WARP_SIZE == 1) return 1;
    else return oparg::lanes::matching(__ballot_sync(mask, 1), value);
}
template <class Mask, class Value>
OPARG_INLINE unsigned long long __match_all_sync(Mask mask, Value value, int* are_equal) {
    const unsigned long long members = __ballot_sync(mask, 1);
    *are_equal = __match_any_sync(mask, value) == members;
    return *are_equal ? members : 0;
}
template <class Value> OPARG_INLINE unsigned long long __match_any(Value value) {
    return __match_any_sync(__activemask(), value);
}
template <class Value> OPARG_INLINE unsigned long long __match_all(Value value, int* are_equal) {
    return __match_all_sync(__activemask(), value, are_equal);
}

namespace oparg::lanes {

template <class Value, class Combine> OPARG_INLINE Value reduce(Mask members, Value value, Combine combine) {
    if (members == lowest(OPARG_WARP_SIZE)) {
        for (unsigned distance = OPARG_WARP_SIZE / 2; distance > 0; distance /= 2) {
            value = combine(value, shuffle(members, value, own() ^ distance));
        }
        return value;
    }
    Value total = shuffle(members, value, __ffsll((long long)members) - 1);
    for (Mask left = members & (members - 1); left != 0; left &= left - 1) {
        total = combine(total, shuffle(members, value, __ffsll((long long)left) - 1));
    }
    return total;
}

}  // namespace oparg::lanes

#define OPARG_REDUCTION(name, result)                                                                        \
    template <class Mask, class Value> OPARG_INLINE Value name(Mask mask, Value value) {                     \
        return oparg::lanes::reduce(__ballot_sync(mask, 1), value, [](Value a, Value b) { return Value(result); }); \
    }
OPARG_REDUCTION(__reduce_and_sync, a & b)
OPARG_REDUCTION(__reduce_or_sync, a | b)
OPARG_REDUCTION(__reduce_xor_sync, a ^ b)
OPARG_REDUCTION(__reduce_add_sync, a + b)
OPARG_REDUCTION(__reduce_min_sync, b < a ? b : a)
OPARG_REDUCTION(__reduce_max_sync, a < b ? b : a)
#undef OPARG_REDUCTION

#endif
