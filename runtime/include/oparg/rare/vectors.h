// More operators for `int4` and its like, and both vendors' ways to make one.
#ifndef OPARG_RARE_VECTORS_H
#define OPARG_RARE_VECTORS_H

#include <initializer_list>

// hiprtc has these built in.
#ifndef OPARG_AMD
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
#endif

namespace oparg {

// NVRTC's vectors have no constructors, and hiprtc's take no short list in braces. For a kernel that needs what is
// missing, the runtime makes `float2` and its like macros for this type.
template <class Plain> struct Constructible : Plain {
    using Element = decltype(Plain::x);
    static constexpr size_t lanes = sizeof(Plain) / sizeof(Element);

    Constructible() = default;
    __device__ constexpr Constructible(const Plain& plain) : Plain(plain) {}
    explicit __device__ constexpr Constructible(Element all) : Constructible{all, all, all, all} {}
    template <class... Numbers, traits::when<sizeof...(Numbers) == lanes && (lanes > 1)> = 0>
    __device__ constexpr Constructible(Numbers... numbers) : Plain{Element(numbers)...} {}

    // Braces mean what they do for a plain struct: missing elements are zero.
    __device__ constexpr Constructible(std::initializer_list<Element> elements) : Plain{} {
        const Element* given = elements.begin();
        this->x = elements.size() > 0 ? given[0] : 0;
        if constexpr (lanes > 1) this->y = elements.size() > 1 ? given[1] : 0;
        if constexpr (lanes > 2) this->z = elements.size() > 2 ? given[2] : 0;
        if constexpr (lanes > 3) this->w = elements.size() > 3 ? given[3] : 0;
    }
};

#ifdef OPARG_AMD
// hiprtc's operators take a vector and anything else in either order, so for two of these both orders fit.
#define OPARG_FORWARD(op)                                                                          \
    template <class Plain> OPARG_INLINE auto operator op(Constructible<Plain> a, Constructible<Plain> b) { \
        return static_cast<Plain&>(a) op static_cast<Plain&>(b);                                   \
    }
OPARG_FORWARD(+) OPARG_FORWARD(-) OPARG_FORWARD(*) OPARG_FORWARD(/) OPARG_FORWARD(%) OPARG_FORWARD(==) OPARG_FORWARD(!=)
OPARG_FORWARD(&) OPARG_FORWARD(|) OPARG_FORWARD(^) OPARG_FORWARD(<<) OPARG_FORWARD(>>)
#undef OPARG_FORWARD
#else
template <class Plain> inline constexpr int traits::lanes<Constructible<Plain>> = traits::lanes<Plain>;
#endif

}  // namespace oparg

#endif
