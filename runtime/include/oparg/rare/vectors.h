// HIP's comparisons, integer operators and constructors for `int4` and its like. hiprtc has them built in.
#ifndef OPARG_RARE_VECTORS_H
#define OPARG_RARE_VECTORS_H

#ifndef OPARG_AMD
#include <initializer_list>
#include <oparg/vector_operators.h>

OPARG_VECTOR_OPERATOR(%) OPARG_VECTOR_OPERATOR(&) OPARG_VECTOR_OPERATOR(|) OPARG_VECTOR_OPERATOR(^)
OPARG_VECTOR_OPERATOR(<<) OPARG_VECTOR_OPERATOR(>>)

template <class Vector> OPARG_INLINE oparg::traits::vector_with<Vector, Vector> operator~(Vector a) { return a ^ -1; }

template <class Vector, class = oparg::traits::vector_with<Vector, Vector>>
OPARG_INLINE bool operator==(Vector a, Vector b) {
    bool is_equal = a.x == b.x;
    if constexpr (oparg::traits::lanes<Vector> > 1) is_equal &= a.y == b.y;
    if constexpr (oparg::traits::lanes<Vector> > 2) is_equal &= a.z == b.z;
    if constexpr (oparg::traits::lanes<Vector> > 3) is_equal &= a.w == b.w;
    return is_equal;
}
template <class Vector, class = oparg::traits::vector_with<Vector, Vector>>
OPARG_INLINE bool operator!=(Vector a, Vector b) { return !(a == b); }

namespace oparg {

// NVRTC's vectors are plain structs, to which nothing can be added. For a kernel that writes `float2(x, y)`, the runtime
// makes `float2` a macro for this type.
template <class Plain> struct Constructible : Plain {
    using Element = decltype(Plain::x);

    Constructible() = default;
    __device__ constexpr Constructible(const Plain& plain) : Plain(plain) {}
    explicit __device__ constexpr Constructible(Element all) : Constructible{all, all, all, all} {}
    template <class... Numbers, traits::when<sizeof...(Numbers) == traits::lanes<Plain> && (sizeof...(Numbers) > 1)> = 0>
    __device__ constexpr Constructible(Numbers... numbers) : Plain{Element(numbers)...} {}

    // Braces mean what they do for the plain struct: missing elements are zero.
    __device__ constexpr Constructible(std::initializer_list<Element> elements) : Plain{} {
        const Element* given = elements.begin();
        if (elements.size() > 0) this->x = given[0];
        if constexpr (traits::lanes<Plain> > 1) this->y = elements.size() > 1 ? given[1] : 0;
        if constexpr (traits::lanes<Plain> > 2) this->z = elements.size() > 2 ? given[2] : 0;
        if constexpr (traits::lanes<Plain> > 3) this->w = elements.size() > 3 ? given[3] : 0;
    }
};

namespace traits {
template <class Plain> inline constexpr int lanes<Constructible<Plain>> = lanes<Plain>;
}

}  // namespace oparg
#endif

#endif
