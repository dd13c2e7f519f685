// A decoder turns packed codes into the pairs of 16-bit floats that tensor cores take. A span is
// the part of a row whose products are summed before a scale is applied. Each decoder has:
//
//   kBits        of a code
//   kTableBytes  of shared memory, which fill_table() sets up
//   kSumFactor   what the finished sum is multiplied by
//   kScalesSums  whether a span's sum is multiplied by its `step`
//   kHasOffset   whether a span has an `offset`, which its pairs leave out of every weight
//   kNeedsRange  whether begin_span() takes a further factor, to keep the pairs in range
//   Span         what a lane keeps for one span of one row, from begin_span()
//   pair()       elements 2i and 2i + 1 of the words that a lane holds of a span
#pragma once

#include "formats/format.cuh"
#include "ptx/fragments.cuh"

namespace qfuse::device {

// Consecutive scales or zero points of a row, as one load brings them.
template <class T, int Count>
struct ScaleRun {
  static constexpr int kPerWord = 4 / sizeof(T);
  Words<ceil_div(Count, kPerWord)> words;

  QFUSE_DEVICE T operator[](int i) const {
    if constexpr (Count == 1) return from_word(words[0]);
    return from_word(words[i / kPerWord] >> (8 * sizeof(T) * (i % kPerWord)));
  }

 private:
  static QFUSE_DEVICE T from_word(u32 word) {
    if constexpr (sizeof(T) == 1) {
      return static_cast<T>(word);
    } else {
      return {static_cast<decltype(T::bits)>(word)};
    }
  }
};

// What most decoders have in common.
template <class Format>
struct StepDecoder {
  static constexpr int kBits = Format::Code::kBits;
  static constexpr int kTableBytes = 0;
  static constexpr float kSumFactor = 1.0F;
  static constexpr bool kScalesSums = true;
  static constexpr bool kHasOffset = false;
  static constexpr bool kNeedsRange = false;

  struct Span {
    float step;
  };

  template <int Threads>
  static QFUSE_DEVICE void fill_table() {}

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints /*zero_points*/, int index) {
    return {Format::step(scales[index], 1.0F)};
  }
};

inline constexpr u32 kMinusZeros = 0x80008000;

}  // namespace qfuse::device
