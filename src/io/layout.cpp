#include "io/layout.hpp"

#include <algorithm>
#include <set>

#include "formats/dtypes.hpp"
#include "formats/formats.hpp"
#include "support/fail.hpp"

namespace qfuse::io {
namespace {

constexpr std::array<std::string_view, 8> kMethods{
    "awq", "bitnet", "bitsandbytes", "compressed-tensors", "gptq", "hqq", "modelopt", "mxfp4"};

// Taking what goes with these for floats would pass off packed data as weights.
constexpr std::array kPackedSuffixes{
    ".qweight",      ".qzeros",        "weight_scale", "weight_scale_inv", "weight_packed",
    ".W_q",          "_proj_blocks",   ".SCB",         "weight.absmax",    "pre_quant_scale",
    "weight.blocks", "weight_scale_2", "_proj_scale",  "_proj_scale_inv",  "weight.scales"};

Inventory find_with(const ModelFiles& model, std::initializer_list<Recognizer*> recognizers) {
  Inventory inventory;
  std::set<std::string> taken;
  for (const auto& [key, shard] : model.keys()) {
    const Metadata& notes = model.shards()[shard].file.metadata();
    for (Recognizer* const recognize : recognizers) {
      try {
        std::optional<FoundWeight> found = recognize(model, key);
        if (!found) continue;
        const auto dtype = notes.find(dtype_note(found->name));
        if (dtype != notes.end()) found->type.dtype = dtype_named(dtype->second);
        found->transposed |= notes.contains(transposed_note(found->name));
        if (element_count(found->type.shape) == 0)
          fail("its weight {} is empty", found->type.shape);
        found->type.parts();  // refuses a type that no fusion takes
        taken.insert(found->keys.begin(), found->keys.end());
        if (!inventory.weights.emplace(found->name, *found).second) {
          fail("'{}' is stored in two layouts", found->name);
        }
      } catch (const Error& error) {
        fail("tensor '{}': {}", key, error.what());
      }
    }
  }
  for (const auto& item : model.keys()) {
    if (!taken.contains(item.first)) inventory.others.push_back(item.first);
  }
  return inventory;
}

void check_method(const ModelFiles& model) {
  if (!model.is_folder()) return;
  const std::string method = setting(model.quantization(), "quant_method");
  if (!method.empty() && std::ranges::find(kMethods, method) == kMethods.end()) {
    fail("'{}' has the quant_method '{}'; qfuse reads: {}", model.path().string(), method,
         fmt::join(kMethods, ", "));
  }
}

}  // namespace

const WrittenLayout& layout_of(Format format) {
  return info(format).family == Family::Absmax ? kBitsandbytesLayout : kCompressedTensorsLayout;
}

Inventory own_layouts_in(const ModelFiles& model) {
  return find_with(model, {recognize_bitsandbytes, recognize_compressed_tensors});
}

Inventory take_inventory(const ModelFiles& model) {
  check_method(model);
  Inventory inventory =
      find_with(model, {recognize_awq, recognize_bitnet, recognize_bitsandbytes,
                        recognize_compressed_tensors, recognize_gpt_oss, recognize_gptq,
                        recognize_hqq, recognize_modelopt, recognize_state_dict});
  for (const std::string& key : inventory.others) {
    if (std::ranges::any_of(kPackedSuffixes, [&](const char* end) { return key.ends_with(end); })) {
      fail(
          "tensor '{}' belongs to a quantized layout that qfuse does not read; it reads the 4-bit "
          "and 2-bit ones of {}",
          key, fmt::join(kMethods, ", "));
    }
  }
  return inventory;
}

}  // namespace qfuse::io
