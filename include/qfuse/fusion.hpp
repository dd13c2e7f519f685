#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "qfuse/dtype.hpp"
#include "qfuse/format.hpp"
#include "qfuse/shape.hpp"

namespace qfuse {

namespace ir {

class Graph;

struct NodeHandle {
  std::shared_ptr<Graph> graph;
  int id = -1;
};

}  // namespace ir

/// A tensor inside a fusion.
struct Value {
  DType dtype() const;
  Shape shape() const;

  ir::NodeHandle node;
};

/// For a weight whose columns are stored in another order than x has them. Both are i32 [K].
struct Reordering {
  Value order;   ///< the column that lies at each place
  Value places;  ///< its inverse
};

/// A quantized tensor inside a fusion. Under the name `w`, a program sees it as the tensors
/// `w.packed`, `w.scales` and what else its format has. An empty name leaves out the prefix.
struct Quantized {
  Format format() const;
  Shape shape() const;  ///< of the elements, not of their bytes

  ir::NodeHandle node;
  std::optional<Reordering> reordering{};  ///< the matmuls and dequantize undo it
};

/// A graph of ops, each checked as it is added. Copies of a Fusion refer to the same graph.
class Fusion {
 public:
  Fusion();
  explicit Fusion(ir::Graph graph);  ///< for qfuse's own tools

  Value input(std::string name, DType dtype, Shape shape);

  /// By default NVFP4 has the input `name.global_scale`, f32 [1]. For a shape [E, N, K], the one
  /// given here may be f32 [E].
  Quantized input(std::string name, Format format, Shape shape,
                  const std::optional<Value>& global_scale = {});

  /// An fp32 scalar that, like a Python number, does not widen what it is combined with.
  Value constant(float value);

  void output(std::string name, const Value& value);

  /// The global scale is among the outputs only if the fusion computed it by itself.
  void output(std::string name, const Quantized& value);

  std::string to_string() const;
  std::string to_json() const;
  static Fusion from_json(std::string_view text);

  const ir::Graph& graph() const { return *graph_; }

 private:
  std::shared_ptr<ir::Graph> graph_;
};

std::ostream& operator<<(std::ostream& stream, const Fusion& fusion);

}  // namespace qfuse
