#include "support/checks.hpp"

#include <algorithm>
#include <cmath>

#include "formats/dtypes.hpp"
#include "ir/binding.hpp"
#include "runtime/device.hpp"
#include "support/json.hpp"

namespace qfuse::test {

std::string missing_from_refusal(const std::function<void()>& statement,
                                 std::initializer_list<std::string_view> texts) {
  try {
    statement();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    for (const std::string_view text : texts) {
      if (message.find(text) == std::string::npos)
        return fmt::format("no '{}' in: {}", text, message);
    }
    return "";
  }
  return "nothing was refused";
}

std::string difference(const HostTensor& actual, const HostTensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("{}{}, not {}{}", name_of(actual.dtype()), actual.shape(),
                       name_of(expected.dtype()), expected.shape());
  }
  const auto [got, wanted] = std::ranges::mismatch(actual.bytes(), expected.bytes());
  if (got == actual.bytes().end()) return "";
  return fmt::format("byte {} is {:02X}, not {:02X}", got - actual.bytes().begin(),
                     std::to_integer<int>(*got), std::to_integer<int>(*wanted));
}

std::string difference(const HostTensors& actual, const HostTensors& expected) {
  for (const auto& [name, tensor] : expected) {
    const std::string found =
        actual.contains(name) ? difference(actual.at(name), tensor) : "missing";
    if (!found.empty()) return fmt::format("{}: {}", name, found);
  }
  return actual.size() == expected.size() ? "" : "there are more tensors than expected";
}

void check_close(const HostTensor& actual, const HostTensor& expected) {
  const double allowed = allowed_error(actual.dtype());
  CHECK_LE(relative_rms_error(actual, expected), allowed);
  const std::vector<float> got = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  double largest = 0;
  double worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    largest = std::max<double>(largest, std::abs(wanted[i]));
    worst = std::max<double>(worst, std::abs(got[i] - wanted[i]));
  }
  CHECK_LE(worst, testing::kAllowedOutlier * allowed * largest);
}

const HostTensors& golden(const char* file) {
  static std::map<std::string, HostTensors> files;
  if (!files.contains(file)) {
    files[file] =
        load_safetensors(fmt::format("{}/tests/golden/{}.safetensors", QFUSE_SOURCE_DIR, file));
  }
  return files.at(file);
}

std::vector<BlockwiseCase> blockwise_cases() {
  const HostTensors& file = golden("blockwise");
  std::vector<BlockwiseCase> cases;
  for (const auto& [key, input] : file) {
    if (!key.ends_with(".input")) continue;
    for (const int block : {32, 64, 256, 4096}) {
      for (const Format format : {nf4(block), fp4(block)}) {
        const std::string prefix =
            fmt::format("{}.{}.{}.", key.substr(0, key.rfind('.')), name_of(format.kind), block);
        if (file.contains(prefix + "packed")) cases.push_back({input, format, prefix});
      }
    }
  }
  CHECK_EQ(cases.size(), 172);
  return cases;
}

HostTensor floats(DType dtype, const Extents& shape, std::vector<float> values) {
  values.resize(element_count(shape));
  return HostTensor::from_floats(dtype, shape, values);
}

HostTensor filled(DType dtype, const Extents& shape, float value) {
  return floats(dtype, shape, std::vector(element_count(shape), value));
}

HostTensor bytes(const Extents& shape, const std::vector<int>& values) {
  HostTensor tensor(DType::U8, shape);
  std::ranges::transform(values, tensor.bytes().begin(),
                         [](int value) { return std::byte(value); });
  return tensor;
}

HostTensor ints(const std::vector<std::int32_t>& values) { return HostTensor::from_ints(values); }

Shape shape_of(const HostTensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

Value input_like(Fusion& fusion, const HostTensors& tensors, const std::string& name) {
  return fusion.input(name, tensors.at(name).dtype(), shape_of(tensors.at(name)));
}

HostTensors random_inputs(const Fusion& fusion, const Sizes& sizes, std::uint32_t seed) {
  HostTensors inputs;
  for (const TensorSpec& spec : ir::specs_of(fusion.graph(), fusion.graph().input_ports(), sizes)) {
    inputs.emplace(spec.name,
                   random_tensor(spec.dtype, spec.shape,
                                 seed * 100 + static_cast<std::uint32_t>(inputs.size())));
  }
  return inputs;
}

HostTensors run_guarded(const Program& program, const HostTensors& inputs, const Sizes& sizes,
                        int fill, Workspace workspace) {
  constexpr std::int64_t kGuardBytes = 256;
  std::map<std::string, DeviceTensor> memory;
  Tensors input_views;
  for (const auto& [name, tensor] : inputs) {
    input_views.push_back(memory.emplace(name, tensor).first->second.named(name));
  }
  const std::vector<TensorSpec> specs = program.outputs(sizes);
  std::vector<DeviceTensor> guarded;
  Tensors output_views;
  for (const TensorSpec& spec : specs) {
    const auto size = static_cast<std::int64_t>(byte_count(spec.dtype, spec.shape));
    HostTensor initial(DType::U8, {size + 2 * kGuardBytes});
    std::ranges::fill(initial.bytes(), std::byte{0xA5});
    std::ranges::fill(initial.bytes().subspan(kGuardBytes, size), std::byte(fill));
    const auto* const start = static_cast<std::byte*>(guarded.emplace_back(initial).data());
    output_views.push_back({spec.name, start + kGuardBytes, spec.dtype, spec.shape});
  }

  program.run(input_views, output_views, nullptr, workspace, sizes);

  HostTensors outputs;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const HostTensor whole = guarded[i].to_host();
    const std::span<const std::byte> all = whole.bytes();
    CHECK_EQ(std::ranges::count(all.first(kGuardBytes), std::byte{0xA5}), kGuardBytes);
    CHECK_EQ(std::ranges::count(all.last(kGuardBytes), std::byte{0xA5}), kGuardBytes);
    outputs.emplace(specs[i].name,
                    HostTensor(specs[i].dtype, specs[i].shape,
                               all.subspan(kGuardBytes, all.size() - 2 * kGuardBytes)));
  }
  for (const auto& [name, tensor] : inputs) CHECK_SAME(memory.at(name).to_host(), tensor);
  program.check();
  return outputs;
}

HostTensors run_like_cpu(const Fusion& fusion, const HostTensors& inputs,
                         const CompileOptions& options, const Sizes& sizes, int fill) {
  HostTensors outputs = run_guarded(compile(fusion, options), inputs, sizes, fill);
  CHECK_SAME(outputs, evaluate(fusion, inputs, sizes));
  return outputs;
}

void overwrite(const DeviceTensor& target, const HostTensor& source) {
  const runtime::DeviceScope scope(runtime::Device::get());
  runtime::check(runtime::driver().MemcpyHtoD(runtime::address_of(target.data()),
                                              source.bytes().data(), source.bytes().size()),
                 "copying a tensor");
  runtime::check(runtime::driver().StreamSynchronize(nullptr), "copying a tensor");
}

std::size_t kernel_count(const Program& program, const Sizes& sizes) {
  return parse_json(program.plan(sizes)).at("kernels").size();
}

}  // namespace qfuse::test
