// Integer names, qualifiers and a fixed array. Kernel headers are C++17 and include nothing from
// the toolkit, so that NVRTC, nvcc and a host compiler all take them as they are.
#pragma once

#ifdef __CUDACC__
#define QFUSE_DEVICE __device__ __forceinline__
#define QFUSE_CONSTEXPR __host__ __device__ constexpr
#define QFUSE_TABLE __device__ const
#define QFUSE_UNROLL _Pragma("unroll")
#define QFUSE_NO_UNROLL _Pragma("unroll 1")
#else
#define QFUSE_DEVICE inline
#define QFUSE_CONSTEXPR constexpr
#define QFUSE_TABLE constexpr
#define QFUSE_UNROLL
#define QFUSE_NO_UNROLL
#endif

namespace qfuse::device {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;

inline constexpr int kWarpSize = 32;
inline constexpr int kLineBytes = 128;

template <class A, class B>
inline constexpr bool kIsSame = false;
template <class A>
inline constexpr bool kIsSame<A, A> = true;

template <class T, int Size>
struct Array {
  T items[Size];
  QFUSE_CONSTEXPR T& operator[](int i) { return items[i]; }
  QFUSE_CONSTEXPR const T& operator[](int i) const { return items[i]; }
};

template <class T, class... More>
QFUSE_CONSTEXPR Array<T, 1 + sizeof...(More)> array_of(T first, More... more) {
  return {{first, more...}};
}

// Words that move in one load or store.
template <int Count>
struct alignas(Count < 4 ? 4 * Count : 16) Words : Array<u32, Count> {};

template <class T>
QFUSE_CONSTEXPR T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
QFUSE_CONSTEXPR T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T, class U>
QFUSE_CONSTEXPR T ceil_div(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T, class U>
QFUSE_CONSTEXPR T round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

QFUSE_CONSTEXPR int common_divisor(int a, int b) { return b == 0 ? a : common_divisor(b, a % b); }

QFUSE_CONSTEXPR int next_power_of_two(int value) {
  int power = 1;
  while (power < value) power *= 2;
  return power;
}

}  // namespace qfuse::device
