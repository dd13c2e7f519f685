// compressed-tensors has no stacks, so there each expert's projections are layers of their own.
#pragma once

#include "io/model_files.hpp"

namespace qfuse::convert {

// Whether a tensor [E, ., .] has the name of a layer of experts.
bool is_named_as_experts(std::string_view name);

// Whether loaders know the names of this stack's layers.
bool can_unstack(const io::ModelFiles& model, const std::string& name);

// Those names, in the order of the stack's rows. gate_up_proj has two for each expert.
std::vector<std::string> layers_of_stack(const std::string& name, std::int64_t experts);

}  // namespace qfuse::convert
