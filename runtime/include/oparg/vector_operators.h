// HIP's element-wise operators on `float4` and its like. They are templates, so a kernel's own are preferred.
#ifndef OPARG_VECTOR_OPERATORS_H
#define OPARG_VECTOR_OPERATORS_H

#include <oparg/base.h>

namespace oparg::traits {

template <class Type> constexpr int lanes = 0;
#define OPARG_LANES(name)                            \
    template <> inline constexpr int lanes<name##1> = 1; \
    template <> inline constexpr int lanes<name##2> = 2; \
    template <> inline constexpr int lanes<name##3> = 3; \
    template <> inline constexpr int lanes<name##4> = 4;
OPARG_LANES(char) OPARG_LANES(uchar) OPARG_LANES(short) OPARG_LANES(ushort) OPARG_LANES(int) OPARG_LANES(uint)
OPARG_LANES(long) OPARG_LANES(ulong) OPARG_LANES(longlong) OPARG_LANES(ulonglong) OPARG_LANES(float) OPARG_LANES(double)
#undef OPARG_LANES

// A vector with a vector of its own type, or with a number on either side.
template <class Vector, class Other>
using vector_with = when<lanes<Vector> != 0 && (same<Vector, Other> || number<Other>), Vector>;

template <class Vector, class Other> OPARG_INLINE Vector splat(Other other) {
    if constexpr (same<Vector, Other>) {
        return other;
    } else {
        Vector all;
        all.x = other;
        if constexpr (lanes<Vector> > 1) all.y = other;
        if constexpr (lanes<Vector> > 2) all.z = other;
        if constexpr (lanes<Vector> > 3) all.w = other;
        return all;
    }
}

}  // namespace oparg::traits

#define OPARG_VECTOR_OPERATOR(op)                                                                  \
    template <class Vector, class Other>                                                           \
    OPARG_INLINE oparg::traits::vector_with<Vector, Other>& operator op##=(Vector& a, Other other) { \
        const Vector b = oparg::traits::splat<Vector>(other);                                      \
        a.x op##= b.x;                                                                             \
        if constexpr (oparg::traits::lanes<Vector> > 1) a.y op##= b.y;                             \
        if constexpr (oparg::traits::lanes<Vector> > 2) a.z op##= b.z;                             \
        if constexpr (oparg::traits::lanes<Vector> > 3) a.w op##= b.w;                             \
        return a;                                                                                  \
    }                                                                                              \
    template <class Vector, class Other>                                                           \
    OPARG_INLINE oparg::traits::vector_with<Vector, Other> operator op(Vector a, Other b) {        \
        return a op##= b;                                                                          \
    }                                                                                              \
    template <class Other, class Vector, oparg::traits::when<oparg::traits::number<Other>> = 0>    \
    OPARG_INLINE oparg::traits::vector_with<Vector, Other> operator op(Other a, Vector b) {        \
        return oparg::traits::splat<Vector>(a) op b;                                               \
    }
OPARG_VECTOR_OPERATOR(+) OPARG_VECTOR_OPERATOR(-) OPARG_VECTOR_OPERATOR(*) OPARG_VECTOR_OPERATOR(/)

template <class Vector> OPARG_INLINE oparg::traits::vector_with<Vector, Vector> operator-(Vector a) { return a *= -1; }

#endif
