// What becomes of each tensor of a model that is quantized.
#pragma once

#include "io/model_files.hpp"
#include "qfuse/convert.hpp"
#include "qfuse/weight.hpp"

namespace qfuse::convert {

struct Chosen {
  WeightType type;
  bool transposed;                    // the floats are [..., K, N]
  std::vector<std::string> layers{};  // if a stack is written as these matrices

  bool stays_stacked() const { return type.shape.size() == 3 && layers.empty(); }
};

struct Choices {
  std::map<std::string, Chosen> weights;
  std::map<std::string, std::vector<std::string>> skipped;  // by the reason
  std::vector<std::string> notes;
};

Choices choose_weights(const io::ModelFiles& model, Format format, const ConvertOptions& options);

// The layers that a loader must leave in floats.
std::vector<std::string> layers_left(const io::ModelFiles& model, const Choices& choices);

}  // namespace qfuse::convert
