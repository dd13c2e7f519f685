#include "runtime/launch.hpp"

#include <array>

namespace qfuse::runtime {

void launch(CUfunction function, const plan::LaunchShape& shape, void* arguments, CUstream stream,
            bool dependent) {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (dependent) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {shape.cluster, 1, 1};
  }
  const CUlaunchConfig config{.gridDimX = shape.blocks,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = shape.threads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = shape.shared_bytes,
                              .hStream = stream,
                              .attrs = attributes.data(),
                              .numAttrs = count};
  check(driver().LaunchKernelEx(&config, function, &arguments, nullptr), "launching a kernel");
}

}  // namespace qfuse::runtime
