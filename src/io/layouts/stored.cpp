#include "io/layouts/stored.hpp"

#include <algorithm>

#include "formats/dtypes.hpp"

namespace qfuse::io {
namespace {

template <class Integer>
std::vector<std::int64_t> widened(std::span<const std::byte> bytes) {
  std::vector<Integer> values(bytes.size() / sizeof(Integer));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
  return {values.begin(), values.end()};
}

}  // namespace

std::optional<std::string> stem_of(const std::string& key, std::string_view suffix) {
  if (!key.ends_with(suffix)) return {};
  return key.substr(0, key.size() - suffix.size());
}

StoredType stored_type(const WeightType& type, Part part) {
  return stored_type(qfuse::dtype_of(type.format, part), shape_of(type, part));
}

const StoredTensor& expect(const ModelFiles& model, const std::string& key,
                           std::initializer_list<std::string_view> dtypes, const Extents& shape) {
  const StoredTensor& tensor = model.at(key);
  if (std::ranges::find(dtypes, tensor.type.dtype) == dtypes.end() || tensor.type.shape != shape) {
    fail("'{}' is {}{}; it must be {}{}", key, tensor.type.dtype, tensor.type.shape,
         fmt::join(dtypes, " or "), shape);
  }
  return tensor;
}

const StoredType& matrix_type(const ModelFiles& model, const std::string& key) {
  const StoredType& type = model.at(key).type;
  if (type.shape.size() != 2 || element_count(type.shape) == 0) {
    fail("'{}' is {}{}; it must be a matrix", key, type.dtype, type.shape);
  }
  return type;
}

DType float_dtype(const ModelFiles& model, const std::string& key) {
  const StoredType& type = model.at(key).type;
  const DType dtype = dtype_of(type).value_or(DType::U8);
  if (!is_float(dtype)) fail("'{}' is {}; allowed: BF16, F16, F32", key, type.dtype);
  return dtype;
}

HostTensor load_as(const ModelFiles& model, const std::string& key, DType dtype,
                   const Extents& shape) {
  const StoredTensor& tensor = model.at(key);
  if (dtype_of(tensor.type) != dtype || tensor.bytes.size() != byte_count(dtype, shape)) {
    fail("tensor '{}' is {}{}; it must be {}{}", key, tensor.type.dtype, tensor.type.shape,
         info(dtype).file_name, shape);
  }
  return {dtype, shape, tensor.bytes};
}

void load_part(const ModelFiles& model, const std::string& key, const WeightType& type, Part part,
               HostTensors& parts) {
  parts.emplace(name_of(part),
                load_as(model, key, qfuse::dtype_of(type.format, part), shape_of(type, part)));
}

std::vector<std::int64_t> load_integers(const ModelFiles& model, const std::string& key) {
  const StoredTensor& tensor = model.at(key);
  if (tensor.type.dtype == "I64") return widened<std::int64_t>(tensor.bytes);
  if (tensor.type.dtype == "I32") return widened<std::int32_t>(tensor.bytes);
  if (tensor.type.dtype == "U8") return widened<std::uint8_t>(tensor.bytes);
  fail("'{}' is {}; allowed: I64, I32, U8", key, tensor.type.dtype);
}

std::vector<float> load_global_scales(const ModelFiles& model, const std::string& key,
                                      const WeightType& type) {
  const bool is_shared = element_count(model.at(key).type.shape) == 1;
  std::vector<float> scales =
      load_as(model, key, DType::F32, {is_shared ? 1 : matrix_count(type)}).to_floats();
  if (is_shared) scales.assign(matrix_count(type), float{scales[0]});
  return scales;
}

DType model_dtype(const ModelFiles& model) {
  for (const char* const key : {"dtype", "torch_dtype"}) {
    const Json name = model.config().value(key, Json());
    const std::optional<DType> dtype =
        dtype_with_long_name(name.is_string() ? name.get<std::string>() : "");
    if (dtype && is_float(*dtype)) return *dtype;
  }
  return DType::BF16;
}

}  // namespace qfuse::io
