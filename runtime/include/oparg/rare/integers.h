// Integer built-ins: averages, differences, and arithmetic on the four bytes of a word.
#ifndef OPARG_RARE_INTEGERS_H
#define OPARG_RARE_INTEGERS_H

#include <oparg/dialect.h>

#ifdef OPARG_HOST
OPARG_FALLBACK unsigned __sad(int a, int b, unsigned sum) { return sum + unsigned(max(a, b)) - unsigned(min(a, b)); }
OPARG_FALLBACK unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }
OPARG_FALLBACK unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return shift < 32 ? __funnelshift_l(low, high, shift) : low;
}
OPARG_FALLBACK unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return shift < 32 ? __funnelshift_r(low, high, shift) : high;
}
#endif

#ifndef OPARG_NVIDIA
OPARG_FALLBACK int __rhadd(int a, int b) { return int((int64_t(a) + b + 1) >> 1); }
OPARG_FALLBACK unsigned __uhadd(unsigned a, unsigned b) { return unsigned((uint64_t(a) + b) >> 1); }
OPARG_FALLBACK unsigned __urhadd(unsigned a, unsigned b) { return unsigned((uint64_t(a) + b + 1) >> 1); }

#define OPARG_DOT(Word, Byte, Bytes)                                                                   \
    OPARG_FALLBACK Word __dp4a(Word a, Word b, Word sum) {                                             \
        unsigned total = sum;                                                                          \
        for (int shift = 0; shift < 32; shift += 8) total += Byte(a >> shift) * Byte(b >> shift);      \
        return total;                                                                                  \
    }                                                                                                  \
    OPARG_FALLBACK Word __dp4a(Bytes a, Bytes b, Word sum) {                                           \
        return __dp4a(oparg::traits::bytes_as<Word>(a), oparg::traits::bytes_as<Word>(b), sum);        \
    }
OPARG_DOT(int, int8_t, char4)
OPARG_DOT(unsigned, uint8_t, uchar4)
#undef OPARG_DOT

#define OPARG_EACH_BYTE(name, Byte, result)                         \
    OPARG_FALLBACK unsigned name(unsigned left, unsigned right) {   \
        unsigned packed = 0;                                        \
        for (int shift = 0; shift < 32; shift += 8) {               \
            const int a = Byte(left >> shift), b = Byte(right >> shift); \
            packed |= unsigned((result) & 0xff) << shift;           \
        }                                                           \
        return packed;                                              \
    }
OPARG_EACH_BYTE(__vadd4, uint8_t, a + b)
OPARG_EACH_BYTE(__vsub4, uint8_t, a - b)
OPARG_EACH_BYTE(__vaddss4, int8_t, min(max(a + b, -128), 127))
OPARG_EACH_BYTE(__vsubss4, int8_t, min(max(a - b, -128), 127))
OPARG_EACH_BYTE(__vcmpeq4, uint8_t, a == b ? 0xff : 0)
OPARG_EACH_BYTE(__vcmpne4, uint8_t, a != b ? 0xff : 0)
#undef OPARG_EACH_BYTE
#endif

#endif
