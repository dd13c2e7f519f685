// How tools lay quantized weights out in a checkpoint. Each has a file in layouts/.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/model_files.hpp"
#include "weights/weight.hpp"

namespace qfuse::io {

struct FoundWeight {
  std::string name;  // of the float tensor that it stands for
  WeightType type;
  std::vector<std::string> keys;  // of the tensors that belong to it
  std::function<HostTensors()> read_parts;
  bool transposed = false;  // the float tensor is [..., K, N]

  Weight read() const { return {type, read_parts()}; }
};

// Gives nothing unless `key` is the tensor that marks a weight of its layout.
using Recognizer = std::optional<FoundWeight>(const ModelFiles& model, const std::string& key);

Recognizer recognize_awq, recognize_bitnet, recognize_bitsandbytes, recognize_compressed_tensors,
    recognize_gpt_oss, recognize_gptq, recognize_hqq, recognize_modelopt, recognize_state_dict;

struct Inventory {
  std::map<std::string, FoundWeight> weights;
  std::vector<std::string> others;  // the tensors that belong to none
};

// Refuses a model with packed tensors that no layout accounts for.
Inventory take_inventory(const ModelFiles& model);

// Finds only the layouts that qfuse writes. In the others, nothing looks like a float weight.
Inventory own_layouts_in(const ModelFiles& model);

// A layout that qfuse also writes.
struct WrittenLayout {
  void (*declare)(const std::string& name, const WeightType&, SafetensorsWriter::Contents&);
  void (*write)(const std::string& name, const Weight&, SafetensorsWriter&);
  // For config.json. The type is that of a stack if there is one. `left` names the float layers.
  Json (*settings)(const WeightType&, const std::vector<std::string>& left);
  bool records_dtype;
};

extern const WrittenLayout kBitsandbytesLayout;
extern const WrittenLayout kCompressedTensorsLayout;

const WrittenLayout& layout_of(Format format);

// Keys in a file's metadata, for what a layout does not record.
inline std::string dtype_note(const std::string& name) { return "qfuse.dtype." + name; }
inline std::string unstacked_note(const std::string& name) { return "qfuse.experts." + name; }
inline std::string transposed_note(const std::string& name) { return "qfuse.transposed." + name; }

}  // namespace qfuse::io
