// As `amd_corrections.h`, for the functions on hiprtc's `__half`.
#ifndef OPARG_RARE_AMD_HALF_CORRECTIONS_H
#define OPARG_RARE_AMD_HALF_CORRECTIONS_H

#include <oparg/base.h>

// These treat a NaN wrongly.
#define __hne(...) oparg__hne(__VA_ARGS__)
#define __hne2(...) oparg__hne2(__VA_ARGS__)
#define __hbne2(...) oparg__hbne2(__VA_ARGS__)
#define __hbequ2(...) oparg__hbequ2(__VA_ARGS__)
#define __hbltu2(...) oparg__hbltu2(__VA_ARGS__)
#define __hbleu2(...) oparg__hbleu2(__VA_ARGS__)
#define __hbgtu2(...) oparg__hbgtu2(__VA_ARGS__)
#define __hbgeu2(...) oparg__hbgeu2(__VA_ARGS__)
#define __hisnan2(...) oparg__hisnan2(__VA_ARGS__)
#define __hadd_sat(...) oparg__hadd_sat(__VA_ARGS__)
#define __hadd2_sat(...) oparg__hadd2_sat(__VA_ARGS__)
#define __hsub_sat(...) oparg__hsub_sat(__VA_ARGS__)
#define __hsub2_sat(...) oparg__hsub2_sat(__VA_ARGS__)
#define __hmul_sat(...) oparg__hmul_sat(__VA_ARGS__)
#define __hmul2_sat(...) oparg__hmul2_sat(__VA_ARGS__)
#define __hfma_sat(...) oparg__hfma_sat(__VA_ARGS__)
#define __hfma2_sat(...) oparg__hfma2_sat(__VA_ARGS__)

OPARG_FALLBACK bool __hne(__half a, __half b) { return float(a) < float(b) || float(a) > float(b); }
OPARG_FALLBACK __half2 __hne2(__half2 a, __half2 b) { return {__half(__hne(a.x, b.x)), __half(__hne(a.y, b.y))}; }
OPARG_FALLBACK bool __hbne2(__half2 a, __half2 b) { return __hne(a.x, b.x) && __hne(a.y, b.y); }

// These ignore their rounding mode.
#define __half2short_rn(...) oparg__half2short_rn(__VA_ARGS__)
#define __half2short_ru(...) oparg__half2short_ru(__VA_ARGS__)
#define __half2short_rd(...) oparg__half2short_rd(__VA_ARGS__)
#define __half2ushort_rn(...) oparg__half2ushort_rn(__VA_ARGS__)
#define __half2ushort_ru(...) oparg__half2ushort_ru(__VA_ARGS__)
#define __half2ushort_rd(...) oparg__half2ushort_rd(__VA_ARGS__)
#define __half2int_rn(...) oparg__half2int_rn(__VA_ARGS__)
#define __half2int_ru(...) oparg__half2int_ru(__VA_ARGS__)
#define __half2int_rd(...) oparg__half2int_rd(__VA_ARGS__)
#define __half2uint_rn(...) oparg__half2uint_rn(__VA_ARGS__)
#define __half2uint_ru(...) oparg__half2uint_ru(__VA_ARGS__)
#define __half2uint_rd(...) oparg__half2uint_rd(__VA_ARGS__)
#define __half2ll_rn(...) oparg__half2ll_rn(__VA_ARGS__)
#define __half2ll_ru(...) oparg__half2ll_ru(__VA_ARGS__)
#define __half2ll_rd(...) oparg__half2ll_rd(__VA_ARGS__)
#define __half2ull_rn(...) oparg__half2ull_rn(__VA_ARGS__)
#define __half2ull_ru(...) oparg__half2ull_ru(__VA_ARGS__)
#define __half2ull_rd(...) oparg__half2ull_rd(__VA_ARGS__)
#define __short2half_rz(...) oparg__short2half_rz(__VA_ARGS__)
#define __short2half_ru(...) oparg__short2half_ru(__VA_ARGS__)
#define __short2half_rd(...) oparg__short2half_rd(__VA_ARGS__)
#define __ushort2half_rz(...) oparg__ushort2half_rz(__VA_ARGS__)
#define __ushort2half_ru(...) oparg__ushort2half_ru(__VA_ARGS__)
#define __ushort2half_rd(...) oparg__ushort2half_rd(__VA_ARGS__)
#define __int2half_rz(...) oparg__int2half_rz(__VA_ARGS__)
#define __int2half_ru(...) oparg__int2half_ru(__VA_ARGS__)
#define __int2half_rd(...) oparg__int2half_rd(__VA_ARGS__)
#define __uint2half_rz(...) oparg__uint2half_rz(__VA_ARGS__)
#define __uint2half_ru(...) oparg__uint2half_ru(__VA_ARGS__)
#define __uint2half_rd(...) oparg__uint2half_rd(__VA_ARGS__)
#define __ll2half_rz(...) oparg__ll2half_rz(__VA_ARGS__)
#define __ll2half_ru(...) oparg__ll2half_ru(__VA_ARGS__)
#define __ll2half_rd(...) oparg__ll2half_rd(__VA_ARGS__)
#define __ull2half_rz(...) oparg__ull2half_rz(__VA_ARGS__)
#define __ull2half_ru(...) oparg__ull2half_ru(__VA_ARGS__)
#define __ull2half_rd(...) oparg__ull2half_rd(__VA_ARGS__)

#endif
