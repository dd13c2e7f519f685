// A thread's run of consecutive elements, and how it is loaded and stored.
#pragma once

#include "core/floats.cuh"

namespace qfuse::device {

// What is known about a chunk before the kernel runs.
enum class Fit {
  Whole,        // inside the tensor, so it needs no check
  WholeOrNone,  // the end of its row or tensor does not lie inside it
  Ragged,       // the end of the tensor may
  Unaligned,    // so may the end of its row, and it cannot move as a vector
};

template <int Size, Fit ChunkFit>
struct Chunk {
  static constexpr int kSize = Size;
  i64 first;
  int live;  // elements inside the tensor

  // `left` counts the elements from `first` to the end.
  static QFUSE_DEVICE Chunk at(i64 first, i64 left) {
    return {first, static_cast<int>(lesser<i64>(left, Size))};
  }

  QFUSE_DEVICE bool full() const { return ChunkFit != Fit::Unaligned && has(Size - 1); }
  QFUSE_DEVICE bool has(int element) const {
    return ChunkFit == Fit::Whole || (ChunkFit == Fit::WholeOrNone ? 0 : element) < live;
  }

  // The part that lies in the first columns of rows that are a whole number of chunks wide.
  template <int Columns, int Width>
  QFUSE_DEVICE Chunk<Size, Fit::Ragged> before_padding() const {
    return {first, lesser(live, Columns - static_cast<int>(u64(first) % Width))};
  }

  // Whether it is the first of a run, such as a row or a block.
  template <int Run>
  QFUSE_DEVICE bool begins() const {
    return has(0) && u64(first) % Run == 0;
  }
};

// Whether 256 bits can move at once. A tensor need only be aligned to 128.
template <int Count>
QFUSE_DEVICE bool is_wide(const void* global) {
  return Count % 8 == 0 && reinterpret_cast<u64>(global) % sizeof(Words<8>) == 0;
}

template <int Count>
QFUSE_DEVICE Words<Count> load_words(const void* global) {
#ifdef QFUSE_HAS_NATIVE_CONVERSIONS
  if (is_wide<Count>(global)) {
    Words<Count> words;
    QFUSE_UNROLL
    for (int i = 0; i < Count / 8; ++i) {
      load_eight_words(&words[8 * i], static_cast<const Words<8>*>(global) + i);
    }
    return words;
  }
#endif
  return *static_cast<const Words<Count>*>(global);
}

template <int Count>
QFUSE_DEVICE void store_words(void* global, const Words<Count>& words) {
#ifdef QFUSE_HAS_NATIVE_CONVERSIONS
  if (is_wide<Count>(global)) {
    QFUSE_UNROLL
    for (int i = 0; i < Count / 8; ++i) {
      store_eight_words(static_cast<Words<8>*>(global) + i, &words[8 * i]);
    }
    return;
  }
#endif
  *static_cast<Words<Count>*>(global) = words;
}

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

// `consecutive` is for what only the run shows, such as a stride.
template <class T, class C, class IndexOf>
QFUSE_DEVICE Stored<T, C::kSize> load_consecutive(const T* data, C chunk, IndexOf index_of,
                                                  bool consecutive = true) {
  if (!chunk.full() || !consecutive) return load_scattered(data, chunk, index_of);
  return {load_words<C::kSize * sizeof(T) / 4>(data + index_of(chunk.first))};
}

template <class T, class C, class IndexOf>
QFUSE_DEVICE Repeated<T> load_repeated(const T* data, C chunk, IndexOf index_of) {
  return {chunk.has(0) ? data[index_of(chunk.first)] : T{}};
}

struct SameIndex {
  QFUSE_DEVICE i64 operator()(i64 index) const { return index; }
};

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
    store_words(data + chunk.first, stored.words);
    return;
  }
  QFUSE_UNROLL
  for (int i = 0; i < C::kSize; ++i) {
    if (chunk.has(i)) data[chunk.first + i] = narrow<T>(values[i]);
  }
}

// For a value that is the same all along a row.
template <int Columns, class T, class C>
QFUSE_DEVICE void store_per_row(T* data, C chunk, const Array<float, C::kSize>& values) {
  if (chunk.template begins<Columns>()) data[u64(chunk.first) / Columns] = narrow<T>(values[0]);
}

}  // namespace qfuse::device
