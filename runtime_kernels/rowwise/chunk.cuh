// A thread's run of consecutive elements, and how it is loaded and stored.
#pragma once

#include "core/floats.cuh"

namespace qfuse::device {

// Only the last tile of a tensor has chunks that are not `Whole`, and only those check bounds.
template <int Size, bool Whole>
struct Chunk {
  static constexpr int kSize = Size;
  i64 first;
  int live;  // elements inside the tensor

  QFUSE_DEVICE bool full() const { return Whole || live == Size; }
  QFUSE_DEVICE bool has(int element) const { return Whole || element < live; }
};

// Elements as they lie in memory. They are widened on use, so that loads stay in flight.
template <class T, int Size>
struct Stored {
  static constexpr int kPerWord = 4 / sizeof(T);
  Words<Size / kPerWord> words;

  QFUSE_DEVICE float operator[](int i) const {
    return T::unpack(words[i / kPerWord], i % kPerWord);
  }
};

// One element standing for a whole chunk.
template <class T>
struct Repeated {
  T value;
  QFUSE_DEVICE float operator[](int /*i*/) const { return widen(value); }
};

// `index_of` maps an index of the kernel's shape to one of `data`.
template <class T, class C, class IndexOf>
QFUSE_DEVICE Stored<T, C::kSize> load_scattered(const T* data, C chunk, IndexOf index_of) {
  Stored<T, C::kSize> stored{};
  QFUSE_UNROLL
  for (int i = 0; i < C::kSize; ++i) {
    const u32 bits = chunk.has(i) ? data[index_of(chunk.first + i)].bits : 0;
    stored.words[i / stored.kPerWord] |= bits << (16 * (i % stored.kPerWord));
  }
  return stored;
}

template <class T, class C, class IndexOf>
QFUSE_DEVICE Stored<T, C::kSize> load_consecutive(const T* data, C chunk, IndexOf index_of) {
  if (!chunk.full()) return load_scattered(data, chunk, index_of);
  return *reinterpret_cast<const Stored<T, C::kSize>*>(data + index_of(chunk.first));
}

template <class T, class C, class IndexOf>
QFUSE_DEVICE Repeated<T> load_repeated(const T* data, C chunk, IndexOf index_of) {
  return {chunk.has(0) ? data[index_of(chunk.first)] : T{}};
}

template <class T, class C>
QFUSE_DEVICE void store_chunk(T* data, C chunk, const Array<float, C::kSize>& values) {
  if (chunk.full()) {
    Stored<T, C::kSize> stored;
    QFUSE_UNROLL
    for (int i = 0; i < C::kSize; i += stored.kPerWord) {
      if constexpr (sizeof(T) == 4) {
        stored.words[i] = to_bits(values[i]);
      } else {
        stored.words[i / 2] = T::pack(values[i], values[i + 1]);
      }
    }
    *reinterpret_cast<Stored<T, C::kSize>*>(data + chunk.first) = stored;
    return;
  }
  QFUSE_UNROLL
  for (int i = 0; i < C::kSize; ++i) {
    if (chunk.has(i)) data[chunk.first + i] = narrow<T>(values[i]);
  }
}

// 4-bit codes, two to a byte.
template <class C>
using ChunkCodes = Words<C::kSize / 8>;

template <class C>
QFUSE_DEVICE ChunkCodes<C> load_codes(const u8* packed, C chunk) {
  const u8* const bytes = packed + (chunk.first >> 1);
  if (chunk.full()) return *reinterpret_cast<const ChunkCodes<C>*>(bytes);
  ChunkCodes<C> codes{};
  QFUSE_UNROLL
  for (int i = 0; i < C::kSize / 2; ++i) {
    if (chunk.has(2 * i)) codes[i / 4] |= u32{bytes[i]} << (8 * (i % 4));
  }
  return codes;
}

template <class C>
QFUSE_DEVICE void store_codes(u8* packed, C chunk, const ChunkCodes<C>& codes) {
  u8* const bytes = packed + (chunk.first >> 1);
  if (chunk.full()) {
    *reinterpret_cast<ChunkCodes<C>*>(bytes) = codes;
    return;
  }
  QFUSE_UNROLL
  for (int i = 0; i < C::kSize / 2; ++i) {
    if (chunk.has(2 * i)) bytes[i] = static_cast<u8>(codes[i / 4] >> (8 * (i % 4)));
  }
}

}  // namespace qfuse::device
