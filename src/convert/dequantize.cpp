#include <algorithm>

#include "convert/conversion.hpp"
#include "convert/experts.hpp"
#include "convert/orientation.hpp"
#include "formats/dtypes.hpp"
#include "io/layout.hpp"
#include "support/fail.hpp"
#include "support/numbers.hpp"

namespace qfuse::convert {
namespace {

// One float tensor, and the weights that hold its rows.
struct Restored {
  std::string name;
  Extents shape;
  bool transposed;
  std::vector<io::FoundWeight> weights;
};

// Takes the stack's layers out of the inventory.
Restored restack(const std::string& name, const std::string& count, io::Inventory& inventory) {
  const std::int64_t experts = number_in<std::int64_t>(count).value_or(0);
  if (experts < 1 || experts > std::ssize(inventory.weights)) {
    fail("the metadata gives '{}' {} experts, which the model does not have", name, count);
  }
  Restored stack{name, {}, false, {}};
  for (const std::string& layer : layers_of_stack(name, experts)) {
    auto found = inventory.weights.extract(layer);
    if (found) stack.weights.push_back(std::move(found.mapped()));
    if (!found || stack.weights.back().type != stack.weights[0].type ||
        stack.weights[0].type.shape.size() != 2) {
      fail("'{}' is missing, or unlike the other matrices of '{}'", layer, name);
    }
  }
  const Extents& matrix = stack.weights[0].type.shape;
  stack.shape = {experts, std::ssize(stack.weights) / experts * matrix[0], matrix[1]};
  return stack;
}

std::vector<Restored> tensors_to_restore(const io::ModelFiles& model, io::Inventory& inventory) {
  std::vector<Restored> tensors;
  const std::string prefix = io::unstacked_note("");
  for (const io::ModelFiles::Shard& shard : model.shards()) {
    for (const auto& [key, count] : shard.file.metadata()) {
      if (!key.starts_with(prefix)) continue;
      Restored& stack = tensors.emplace_back(restack(key.substr(prefix.size()), count, inventory));
      stack.transposed = shard.file.metadata().contains(io::transposed_note(stack.name));
    }
  }
  const Orientation orientation(model);
  for (const auto& [name, found] : inventory.weights) {
    tensors.push_back(
        {name, found.type.shape, found.transposed || orientation.is_conv1d(name), {found}});
    if (tensors.back().transposed && found.type.shape.size() < 2)
      fail("'{}' is not a matrix", name);
  }
  return tensors;
}

// A stack of layers goes expert by expert.
void restore(const Restored& tensor, const Backend& backend, io::SafetensorsWriter& file) {
  const std::size_t steps = tensor.weights[0].type.shape == tensor.shape ? 1 : tensor.shape[0];
  const std::size_t each = tensor.weights.size() / steps;
  for (std::size_t step = 0; step < steps; ++step) {
    std::vector<Weight> rows;
    rows.reserve(each);
    for (std::size_t i = 0; i < each; ++i) rows.push_back(tensor.weights[step * each + i].read());
    const Weight weight = each > 1 ? stack(rows, each) : std::move(rows[0]);
    HostTensor floats =
        std::move(backend.run(dequantizing_fusion(weight.type, weight.type.dtype), weight.parts)
                      .at("output"));
    if (tensor.transposed) floats = transposed(floats);
    file.write(tensor.name, floats.bytes(), step * floats.bytes().size());
  }
}

void add_task(const Restored& tensor, Conversion& conversion) {
  const DType dtype = tensor.weights[0].type.dtype;
  Task task{
      tensor.name,
      {},
      2 * byte_count(dtype, tensor.shape),
      [&](const Backend& backend, io::SafetensorsWriter& file) { restore(tensor, backend, file); }};
  for (const io::FoundWeight& found : tensor.weights) {
    task.keys.insert(task.keys.end(), found.keys.begin(), found.keys.end());
  }
  ShardPlan& shard = conversion.add(std::move(task));
  shard.contents.emplace_back(
      tensor.name,
      io::stored_type(dtype, tensor.transposed ? transposed(tensor.shape) : tensor.shape));
  for (const io::FoundWeight& found : tensor.weights)
    shard.metadata.erase(io::dtype_note(found.name));
  shard.metadata.erase(io::transposed_note(tensor.name));
  shard.metadata.erase(io::unstacked_note(tensor.name));
}

}  // namespace
}  // namespace qfuse::convert

qfuse::ConvertReport qfuse::dequantize_checkpoint(const std::filesystem::path& input,
                                                  const std::filesystem::path& output,
                                                  const ConvertOptions& options) {
  if (!options.include.empty() || !options.exclude.empty()) {
    fail("dequantizing takes no patterns; it converts every weight");
  }
  const io::ModelFiles model(input);
  io::Inventory inventory = take_inventory(model);
  if (model.is_folder() && inventory.weights.empty()) {
    fail("'{}' has no quantized weight", input.string());
  }
  const std::vector<convert::Restored> tensors = convert::tensors_to_restore(model, inventory);
  convert::Conversion conversion(model, options);
  for (const std::string& key : inventory.others) conversion.copy(key);
  for (const convert::Restored& tensor : tensors) add_task(tensor, conversion);
  ConvertReport report;
  conversion.run(output, Json(), report);
  return report;
}
