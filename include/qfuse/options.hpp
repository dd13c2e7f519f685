#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace qfuse {

/// Fields of a plan's "tile" with the values to force. The planner chooses the others.
using TileOverrides = std::map<std::string, int, std::less<>>;

struct CompileOptions {
  /// The architecture to plan for, such as "sm_103a"; by default the GPU's. With one, only a run
  /// needs a GPU, and the plan is then compiled for whichever GPU that is.
  std::string arch{};
  /// By default the device of the thread's current context, or else the first.
  std::optional<int> device{};
  /// Off, every op gets its own kernel. The results are the same.
  bool fuse = true;
  /// Lets a kernel set itself up while the one before it finishes, from sm_90 on.
  bool dependent_launch = true;
  /// "simt", "mma", "mma-large", "wgmma", "tcgen05" or "dequantize"; by default the planner
  /// chooses.
  std::string matmul_strategy{};
  TileOverrides matmul_tile{};
  TileOverrides rowwise_tile{};
  /// The SMs to plan for; by default those of the GPU, or of the architecture's largest model.
  std::optional<int> sm_count{};
  /// The model of GPU whose entries in the tuning file apply; empty for none. By default the GPU's,
  /// unless an architecture is named.
  std::optional<std::string> tuned_for{};
  /// Off, sm_100 and sm_103 use no FP4 conversions, 256-bit loads or tuned tcgen05 kernels.
  bool native_instructions = true;
};

}  // namespace qfuse
