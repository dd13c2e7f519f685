// What the checkpoint code and the slicing share.
#pragma once

#include "formats/parts.hpp"
#include "qfuse/weight.hpp"
#include "reference/quantize.hpp"

namespace qfuse {

inline constexpr const char* kGlobalScale = "global_scale";
inline constexpr const char* kColumnOrder = "column_order";
inline constexpr const char* kColumnPlaces = "column_places";

Extents shape_of(const WeightType& type, Part part);
std::int64_t matrix_count(const WeightType& type);

// For a weight whose matrices share one global scale.
HostTensor global_scales(const WeightType& type, float scale);

// The inverse of stack, for one of its matrices. Blocks must stay within rows.
Weight unstacked(const Weight& stack, std::int64_t matrix, const WeightType& type);

// The parts -> "output"
Fusion dequantizing_fusion(const WeightType& type, DType dtype);

reference::ReadParts bytes_of_parts(const Weight& weight);

// As reference::sampled_error, for a weight with linear scales and one global scale.
double sampled_error(const Weight& weight, const HostTensor& original);

}  // namespace qfuse
