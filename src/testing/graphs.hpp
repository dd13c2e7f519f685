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

// A stream that does not wait for the default one, and the last graph captured from it.
// Its device is current for as long as it lives.
class GraphStream {
 public:
  GraphStream() { check(api_.StreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream"); }
  GraphStream(const GraphStream&) = delete;
  GraphStream& operator=(const GraphStream&) = delete;
  ~GraphStream() {
    drop_graph();
    api_.StreamDestroy(stream_);
  }

  CUstream get() const { return stream_; }
  void wait() const { check(runtime::driver().StreamSynchronize(stream_), "waiting for a stream"); }
  void replay() const { check(api_.GraphLaunch(executable_, stream_), "launching a graph"); }

  template <class Enqueue>
  void capture(Enqueue enqueue) {
    drop_graph();
    check(api_.StreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL), "starting a capture");
    try {
      enqueue();
    } catch (...) {
      api_.StreamEndCapture(stream_, &graph_);
      throw;
    }
    check(api_.StreamEndCapture(stream_, &graph_), "ending a capture");
    check(api_.GraphInstantiateWithFlags(&executable_, graph_, 0), "instantiating a graph");
  }

 private:
  void drop_graph() {
    if (executable_ != nullptr) api_.GraphExecDestroy(std::exchange(executable_, nullptr));
    if (graph_ != nullptr) api_.GraphDestroy(std::exchange(graph_, nullptr));
  }

  runtime::DeviceScope scope_{runtime::Device::get()};
  GraphDriver api_;
  CUstream stream_ = nullptr;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

}  // namespace qfuse::testing
