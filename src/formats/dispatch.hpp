// From a run-time dtype or format to the type that holds its arithmetic.
#pragma once

#include <cstddef>
#include <span>

#include "formats/absmax.cuh"
#include "formats/integers.cuh"
#include "formats/mx.cuh"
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

template <class Code, class Visit>
void with_mx_scaling(Format format, Visit visit) {
  if (format.scale_rule == ScaleRule::Floor) return visit(device::MxScaling<Code, false>{});
  visit(device::MxScaling<Code, true>{});
}

template <class Code, class Visit>
void with_int_scaling(Format format, Visit visit) {
  with_float_type(format.scale_dtype.value(), [&]<class Float>(Float) {
    if (format.symmetric) return visit(device::IntScaling<Code, Float, false>{});
    if (format.float_zero_points) return visit(device::FloatZeroScaling<Code, Float>{});
    visit(device::IntScaling<Code, Float, true>{});
  });
}

// For nested statistics, the first level.
template <class Visit>
void with_scaling(Format format, Visit visit) {
  switch (format.kind) {
    case FormatKind::NF4: return visit(device::AbsmaxScaling<device::Nf4Code>{});
    case FormatKind::FP4: return visit(device::AbsmaxScaling<device::Fp4Code>{});
    case FormatKind::NVFP4: return visit(device::Nvfp4Scaling{});
    case FormatKind::MXFP4: return with_mx_scaling<device::E2m1Code>(format, visit);
    case FormatKind::MXFP8: return with_mx_scaling<device::E4m3Code>(format, visit);
    case FormatKind::INT4: return with_int_scaling<device::IntCode<4>>(format, visit);
    case FormatKind::INT2: return with_int_scaling<device::IntCode<2>>(format, visit);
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
