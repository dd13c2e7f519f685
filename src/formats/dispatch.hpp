// From a run-time dtype or format to the type that holds its arithmetic.
#pragma once

#include <cstddef>
#include <span>

#include "formats/absmax.cuh"
#include "formats/nvfp4.cuh"
#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"
#include "support/fail.hpp"

namespace qfuse {

template <class Visit>
void with_float_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::BF16: return visit(device::BF16{});
    case DType::F16: return visit(device::F16{});
    case DType::F32: return visit(device::F32{});
    default: fail("{} is not a float dtype; allowed: bf16, f16, f32", name_of(dtype));
  }
}

template <class Visit>
void with_scaling(Format format, Visit visit) {
  switch (format.kind) {
    case FormatKind::NF4: return visit(device::AbsmaxScaling<device::Nf4Code>{});
    case FormatKind::FP4: return visit(device::AbsmaxScaling<device::Fp4Code>{});
    case FormatKind::NVFP4: return visit(device::Nvfp4Scaling{});
  }
}

template <class T>
std::span<T> elements_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <class T>
std::span<const T> elements_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace qfuse
