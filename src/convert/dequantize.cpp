#include "convert/conversion.hpp"
#include "convert/orientation.hpp"
#include "formats/dtypes.hpp"
#include "io/layout.hpp"
#include "support/fail.hpp"

namespace qfuse {

ConvertReport dequantize_checkpoint(const std::filesystem::path& input,
                                    const std::filesystem::path& output,
                                    const ConvertOptions& options) {
  const io::ModelFiles model(input);
  const io::Inventory inventory = take_inventory(model);
  if (model.is_folder() && inventory.weights.empty()) {
    fail("'{}' has no quantized weight", input.string());
  }
  if (!options.include.empty() || !options.exclude.empty()) {
    fail("dequantizing takes no patterns; it converts every weight");
  }
  const convert::Orientation orientation(model);
  convert::Conversion conversion(model, options);
  for (const std::string& key : inventory.others) conversion.copy(key);
  for (const auto& item : inventory.weights) {
    const io::FoundWeight& found = item.second;
    const WeightType& type = found.type;
    const bool transposed = found.transposed || orientation.is_conv1d(found.name);
    if (transposed && type.shape.size() < 2) fail("tensor '{}' is not a matrix", found.name);
    const auto run = [&found, transposed](const convert::Backend& backend,
                                          io::SafetensorsWriter& file) {
      const HostTensors result =
          backend.run(dequantizing_fusion(found.type, found.type.dtype), found.read().parts);
      const HostTensor& floats = result.at("output");
      file.write(found.name, transposed ? convert::transposed(floats).bytes() : floats.bytes());
    };
    convert::ShardPlan& plan =
        conversion.add({found.name, found.keys, 2 * byte_count(type.dtype, type.shape), run});
    plan.contents.emplace_back(
        found.name,
        io::stored_type(type.dtype, transposed ? convert::transposed(type.shape) : type.shape));
    plan.metadata.erase(io::dtype_note(found.name));
    plan.metadata.erase(io::transposed_note(found.name));
  }
  ConvertReport report;
  conversion.run(output, Json(), report);
  return report;
}

}  // namespace qfuse
