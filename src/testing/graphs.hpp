// Streams and CUDA graphs.
#pragma once

#include "runtime/device.hpp"

namespace qfuse::testing {

using runtime::check;

struct GraphDriver {
  QFUSE_DRIVER_ENTRY(StreamCreate, 2000);
  QFUSE_DRIVER_ENTRY(StreamDestroy, 4000);
  QFUSE_DRIVER_ENTRY(StreamBeginCapture, 10010);
  QFUSE_DRIVER_ENTRY(StreamEndCapture, 10000);
  QFUSE_DRIVER_ENTRY(GraphInstantiateWithFlags, 11040);
  QFUSE_DRIVER_ENTRY(GraphLaunch, 10000);
  QFUSE_DRIVER_ENTRY(GraphDestroy, 10000);
  QFUSE_DRIVER_ENTRY(GraphExecDestroy, 10000);
};

inline const GraphDriver& graph_driver() {
  static const GraphDriver api;
  return api;
}

class Graph {
 public:
  template <class Enqueue>
  Graph(CUstream stream, Enqueue enqueue) : stream_(stream) {
    const GraphDriver& api = graph_driver();
    check(api.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), "starting a capture");
    try {
      enqueue();
    } catch (...) {
      if (api.StreamEndCapture(stream, &graph_) == CUDA_SUCCESS) api.GraphDestroy(graph_);
      throw;
    }
    check(api.StreamEndCapture(stream, &graph_), "ending a capture");
    check(api.GraphInstantiateWithFlags(&executable_, graph_, 0), "instantiating a graph");
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    graph_driver().GraphExecDestroy(executable_);
    graph_driver().GraphDestroy(graph_);
  }

  void replay() const {
    check(graph_driver().GraphLaunch(executable_, stream_), "launching a graph");
  }

 private:
  CUstream stream_;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

// A stream that does not wait for the default one, and the last graph captured from it.
// Its device is current for as long as it lives.
class GraphStream {
 public:
  GraphStream() {
    check(graph_driver().StreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream");
  }
  GraphStream(const GraphStream&) = delete;
  GraphStream& operator=(const GraphStream&) = delete;
  ~GraphStream() { graph_driver().StreamDestroy(stream_); }

  CUstream get() const { return stream_; }
  void wait() const { check(runtime::driver().StreamSynchronize(stream_), "waiting for a stream"); }
  void replay() const { graph_->replay(); }

  template <class Enqueue>
  void capture(Enqueue enqueue) {
    graph_.emplace(stream_, enqueue);
  }

 private:
  runtime::DeviceScope scope_{runtime::Device::get()};
  CUstream stream_ = nullptr;
  std::optional<Graph> graph_;
};

}  // namespace qfuse::testing
