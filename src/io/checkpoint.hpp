// How quantized weights lie in a checkpoint: NF4 and FP4 as bitsandbytes stores them, the others as
// compressed-tensors does.
#pragma once

#include <string>
#include <vector>

#include "formats/parts.hpp"
#include "io/safetensors_file.hpp"

namespace qfuse::io {

struct QuantizedWeight {
  std::string name;  // of the float tensor that it stands for
  Format format;
  DType dtype;  // before quantizing
  Extents shape;
};

struct FoundWeight {
  QuantizedWeight weight;
  std::vector<std::string> keys;  // of the tensors that belong to it
};

// One way of storing quantized weights. `parts` are the tensors "packed", "scales" and so
// on, as a fusion takes and gives them.
struct CheckpointLayout {
  void (*declare)(const QuantizedWeight&, SafetensorsWriter::Contents&, Metadata&);
  void (*write)(const QuantizedWeight&, const HostTensors& parts, SafetensorsWriter&);
  // Nothing unless `key` is the tensor that marks a weight of this layout.
  std::optional<FoundWeight> (*recognize)(const SafetensorsReader&, const std::string& key);
  HostTensors (*read)(const SafetensorsReader&, const QuantizedWeight&);
};

extern const CheckpointLayout kBitsandbytesLayout;
extern const CheckpointLayout kCompressedTensorsLayout;

const CheckpointLayout& layout_of(Format format);

std::vector<FoundWeight> find_quantized_weights(const SafetensorsReader& file);

// The type that a fusion gives a part.
Extents shape_of(const QuantizedWeight& weight, Part part);
StoredType stored_type(const QuantizedWeight& weight, Part part);

// Adds the tensor `key` to `parts`, if it has that part's dtype and size.
void load_part(const SafetensorsReader& file, const std::string& key, const QuantizedWeight& weight,
               Part part, HostTensors& parts);

// Loads a tensor that must have this dtype and this many elements, and gives it `shape`.
HostTensor load_as(const SafetensorsReader& file, const std::string& key, DType dtype,
                   const Extents& shape);

// The metadata key for the original dtype of a weight whose layout does not record it.
std::string dtype_note_key(const std::string& weight_name);

}  // namespace qfuse::io
