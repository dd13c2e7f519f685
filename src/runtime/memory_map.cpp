#include "runtime/memory_map.hpp"

#include "core/base.cuh"
#include "formats/dtypes.hpp"
#include "ir/strides.hpp"
#include "support/fail.hpp"

namespace qfuse::runtime {
namespace {

constexpr std::size_t kTemporaryAlignment = 256;

std::size_t temporary_bytes(const ir::Graph& graph, ir::Buffer buffer, const Sizes& sizes) {
  thread_local Extents shape;
  graph.shape_of(buffer, sizes, shape);
  // Plain scales are dropped from L2 line by line, so they need lines of their own.
  const std::size_t slack = buffer.part == Part::PlainScales ? kTemporaryAlignment : 0;
  return device::round_up(byte_count(graph.dtype_of(buffer), shape), kTemporaryAlignment) + slack;
}

}  // namespace

MemoryMap::MemoryMap(const ir::Graph& graph, const ir::Binding& binding)
    : graph_(graph),
      sizes_(binding.sizes),
      addresses_(slot_of({graph.size()})),
      row_gaps_(graph.size()) {
  ranges_.reserve(binding.inputs.size() + binding.outputs.size());
  for (std::size_t i = 0; i < binding.inputs.size(); ++i) {
    ranges_.push_back(add(graph.input_ports()[i], *binding.inputs[i], "input"));
  }
  for (std::size_t i = 0; i < binding.outputs.size(); ++i) {
    const Range range = add(graph.output_ports()[i], *binding.outputs[i], "output");
    if (const Tensor* const other = overlapping(range)) {
      fail("output '{}' overlaps '{}'; each output needs memory of its own", range.tensor->name,
           other->name);
    }
    ranges_.push_back(range);
  }
}

MemoryMap::Range MemoryMap::add(const ir::Port& port, const Tensor& tensor, const char* side) {
  row_gaps_[port.buffer.node] = ir::row_gap(tensor).value();
  const std::size_t bytes = ir::spanned_bytes(tensor, row_gaps_[port.buffer.node]);
  const auto address = reinterpret_cast<std::uint64_t>(tensor.data);
  if (bytes > 0 && address == 0)
    fail("{} '{}' has {} bytes but a null pointer", side, tensor.name, bytes);
  // Offsets and single numbers are never moved as vectors.
  const bool scalar = tensor.dtype == DType::I32 || bytes <= size_of(tensor.dtype);
  const std::size_t alignment = scalar ? size_of(tensor.dtype) : kVectorBytes;
  if (bytes > 0 && address % alignment != 0) {
    fail("{} '{}' is at {:#x}; it must be aligned to {} bytes", side, tensor.name, address,
         alignment);
  }
  addresses_[slot_of(port.buffer)] = address;
  return {address, address + bytes, &tensor};
}

const Tensor* MemoryMap::overlapping(Range range) const {
  for (const Range& other : ranges_) {
    if (std::max(range.begin, other.begin) < std::min(range.end, other.end)) return other.tensor;
  }
  return nullptr;
}

void MemoryMap::check_workspace(Workspace workspace, std::size_t needed_bytes) const {
  const auto address = reinterpret_cast<std::uint64_t>(workspace.data);
  if (workspace.bytes < needed_bytes) {
    fail("the workspace has {} bytes; these sizes need {}", workspace.bytes, needed_bytes);
  }
  if (address % kVectorBytes != 0) {
    fail("the workspace is at {:#x}; it must be aligned to {} bytes", address, kVectorBytes);
  }
  if (const Tensor* const other = overlapping({address, address + needed_bytes, nullptr})) {
    fail("the workspace overlaps '{}'; it needs memory of its own", other->name);
  }
}

void MemoryMap::place_temporaries(std::span<const plan::Temporary> temporaries,
                                  const void* workspace) {
  auto next = reinterpret_cast<std::uint64_t>(workspace);
  for (const auto& [buffer, in_place_of] : temporaries) {
    if (in_place_of) {
      addresses_[slot_of(buffer)] = address_of(*in_place_of);
      continue;
    }
    addresses_[slot_of(buffer)] =
        buffer.part == Part::PlainScales ? device::round_up(next, device::kLineBytes) : next;
    next += temporary_bytes(graph_, buffer, sizes_);
  }
}

std::size_t workspace_bytes(const ir::Graph& graph, std::span<const plan::Temporary> temporaries,
                            const Sizes& sizes) {
  std::size_t bytes = 0;
  for (const auto& [buffer, in_place_of] : temporaries) {
    if (!in_place_of) bytes += temporary_bytes(graph, buffer, sizes);
  }
  return bytes;
}

}  // namespace qfuse::runtime
