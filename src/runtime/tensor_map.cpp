#include "runtime/tensor_map.hpp"

#include <array>

#include "runtime/driver.hpp"

namespace qfuse::runtime {

void encode_tensor_map(void* target, const codegen::TensorMap& map, const MemoryMap& memory,
                       std::int64_t tokens) {
  constexpr cuuint32_t kLine = device::kLineBytes;
  const auto row_bytes = static_cast<cuuint64_t>(map.row_bytes);
  const bool by_lines = map.box_lines > 1;
  const auto rows = static_cast<cuuint64_t>(map.rows.value_or(tokens));
  const std::array<cuuint64_t, 3> sizes{
      by_lines ? kLine : row_bytes, rows,
      by_lines ? row_bytes / kLine : static_cast<cuuint64_t>(map.matrices)};
  // Only activations have gaps, and theirs are of 16-bit floats.
  const std::array<cuuint64_t, 2> strides{row_bytes + 2 * memory.row_gap_of(map.tensor),
                                          map.matrices > 1 ? rows * row_bytes : kLine};
  const auto box_rows = map.is_remainder ? (tokens - 1) % map.box_rows + 1 : map.box_rows;
  const std::array<cuuint32_t, 3> box{kLine, static_cast<cuuint32_t>(box_rows),
                                      static_cast<cuuint32_t>(map.box_lines)};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  check(driver().TensorMapEncodeTiled(
            static_cast<CUtensorMap*>(target), CU_TENSOR_MAP_DATA_TYPE_UINT8, sizes.size(),
            pointer_to(memory.address_of({map.tensor})), sizes.data(), strides.data(), box.data(),
            steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describing a tensor to the copy engine");
}

}  // namespace qfuse::runtime
