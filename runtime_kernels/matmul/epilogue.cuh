// What generated code gives a matmul kernel, to finish its sums.
#pragma once

#include "core/floats.cuh"

namespace qfuse::device {

// factors(group, base)                            for each matrix: base over its global scales
// fetch(token, column, group)                     loads what one output needs besides its sums
// compute(token, column, sums, factors, fetched)  gives the output's results
// store(index, results)                           takes the results of one or two neighbours
template <class Factors, class Fetch, class Compute, class Store>
struct Epilogue {
  Factors factors;
  Fetch fetch;
  Compute compute;
  Store store;

  using Fetched = decltype((*static_cast<Fetch*>(nullptr))(0, 0, 0));
};

template <class... Parts>
QFUSE_DEVICE Epilogue<Parts...> epilogue_of(Parts... parts) {
  return {parts...};
}

// Writes result `which` of one or two neighbours. Two must be aligned together.
template <class T, class Results, int Count>
QFUSE_DEVICE void store_result(T* target, const Array<Results, Count>& results, int which) {
  if constexpr (Count == 1) {
    *target = narrow<T>(results[0][which]);
  } else if constexpr (sizeof(T) == 2) {
    *reinterpret_cast<u32*>(target) = T::pack(results[0][which], results[1][which]);
  } else {
    *reinterpret_cast<Words<2>*>(target) = {
        {{to_bits(results[0][which]), to_bits(results[1][which])}}};
  }
}

}  // namespace qfuse::device
