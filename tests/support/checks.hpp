// What most test files need.
#pragma once

#include <doctest/doctest.h>

#include <array>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "qfuse/qfuse.hpp"
#include "support/fail.hpp"
#include "support/harness.hpp"
#include "testing/samples.hpp"

// Passes if the statement throws an Error whose message has every one of the texts.
#define CHECK_REFUSED(statement, ...) \
  CHECK_EQ(::qfuse::test::missing_from_refusal([&] { statement; }, {__VA_ARGS__}), "")

// Passes if the tensors are equal to the bit, and else says where they differ.
#define CHECK_SAME(actual, expected) CHECK_EQ(::qfuse::test::difference(actual, expected), "")

namespace qfuse::test {

using testing::allowed_error;
using testing::random_offsets;
using testing::random_tensor;

inline constexpr std::array kFloatTypes{DType::BF16, DType::F16, DType::F32};

std::string missing_from_refusal(const std::function<void()>& statement,
                                 std::initializer_list<std::string_view> texts);

std::string difference(const HostTensor& actual, const HostTensor& expected);
std::string difference(const HostTensors& actual, const HostTensors& expected);

// Checks the bound on a matmul's error, and that no single element is far off.
void check_close(const HostTensor& actual, const HostTensor& expected);

const HostTensors& golden(const char* file);

// One input of the golden file "blockwise" in one format. Its outputs' keys begin with `prefix`.
struct BlockwiseCase {
  HostTensor input;
  Format format;
  std::string prefix;
};

std::vector<BlockwiseCase> blockwise_cases();

HostTensor floats(DType dtype, const Extents& shape,
                  std::vector<float> values);  // padded with zeros
HostTensor filled(DType dtype, const Extents& shape, float value);
HostTensor bytes(const Extents& shape, const std::vector<int>& values);  // padded with zeros
HostTensor ints(const std::vector<std::int32_t>& values);
Shape shape_of(const HostTensor& tensor);

// Adds an input with the tensor's dtype and shape.
Value input_like(Fusion& fusion, const HostTensors& tensors, const std::string& name);

// Seeded floats for each input of a fusion that has only float inputs.
HostTensors random_inputs(const Fusion& fusion, const Sizes& sizes = {}, std::uint32_t seed = 1);

// Runs on the GPU or in the emulator. Outputs start as `fill` bytes, between guard bytes.
// Checks that the guards and the inputs are unchanged.
HostTensors run_guarded(const Program& program, const HostTensors& inputs, const Sizes& sizes = {},
                        int fill = 0xFF, Workspace workspace = {});

// As run_guarded, and checks that the CPU gives the same bytes.
HostTensors run_like_cpu(const Fusion& fusion, const HostTensors& inputs,
                         const CompileOptions& options = {}, const Sizes& sizes = {},
                         int fill = 0xFF);

struct Uploaded {
  explicit Uploaded(const HostTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      views.push_back(memory.emplace(name, tensor).first->second.named(name));
    }
  }

  std::map<std::string, DeviceTensor> memory;
  Tensors views;
};

void overwrite(const DeviceTensor& target, const HostTensor& source);

std::size_t kernel_count(const Program& program, const Sizes& sizes = {});

}  // namespace qfuse::test
