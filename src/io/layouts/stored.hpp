// Checked reading of the tensors that a layout expects.
#pragma once

#include "formats/formats.hpp"
#include "io/layout.hpp"
#include "support/fail.hpp"

namespace qfuse::io {

// `key` without `suffix`, if it ends so.
std::optional<std::string> stem_of(const std::string& key, std::string_view suffix);

StoredType stored_type(const WeightType& type, Part part);

// Refuses a tensor unless it has one of these dtypes, as files spell them, and this shape.
const StoredTensor& expect(const ModelFiles& model, const std::string& key,
                           std::initializer_list<std::string_view> dtypes, const Extents& shape);

// The type of a tensor, which must be a matrix with at least one element.
const StoredType& matrix_type(const ModelFiles& model, const std::string& key);

// Refuses a tensor that is not floats.
DType float_dtype(const ModelFiles& model, const std::string& key);

// A tensor that must have this dtype and as many elements as `shape`, which it gets.
HostTensor load_as(const ModelFiles& model, const std::string& key, DType dtype,
                   const Extents& shape);
void load_part(const ModelFiles& model, const std::string& key, const WeightType& type, Part part,
               HostTensors& parts);

// The elements of an I64, I32 or U8 tensor.
std::vector<std::int64_t> load_integers(const ModelFiles& model, const std::string& key);

// One for each matrix, from a tensor that has those, or one for all.
std::vector<float> load_global_scales(const ModelFiles& model, const std::string& key,
                                      const WeightType& type);

// The dtype that config.json gives the model, or else bf16.
DType model_dtype(const ModelFiles& model);

}  // namespace qfuse::io
