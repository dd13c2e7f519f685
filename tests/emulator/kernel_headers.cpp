// Brings the headers that only kernels include before the host's warnings and clang-tidy.
#include "core/pointwise.cuh"
#include "matmul/mma.cuh"
#include "matmul/simt.cuh"
#include "rowwise/global_scale.cuh"
#include "rowwise/quantizer.cuh"
#include "rowwise/relayout.cuh"
