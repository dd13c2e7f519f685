// cuBLAS is opened at run time, so that the benchmark builds and runs without it.
#include <filesystem>
#include <map>

#include "baselines.hpp"
#include "formats/dtypes.hpp"
#include "jit/nvrtc.hpp"
#include "runtime/device.hpp"
#include "support/shared_library.hpp"
#include "testing/samples.hpp"
#include "timing.hpp"

namespace qfuse::bench {
namespace {

// The values of cuBLAS's enumerations.
constexpr int kPlain = 0;
constexpr int kTransposed = 1;
constexpr int kComputeInF32 = 68;
constexpr int kDefaultAlgorithm = -1;

int data_type_of(DType dtype) { return dtype == DType::BF16 ? 14 : dtype == DType::F16 ? 2 : 0; }

void check_status(int status) {
  if (status != 0) fail("cuBLAS failed with status {}", status);
}

class Cublas {
 public:
  explicit Cublas(const SharedLibrary& library)
      : set_stream_(library.function<decltype(set_stream_)>("cublasSetStream_v2")),
        set_workspace_(library.function<decltype(set_workspace_)>("cublasSetWorkspace_v2")),
        gemm_(library.function<decltype(gemm_)>("cublasGemmEx")) {
    check_status(library.function<int (*)(void**)>("cublasCreate_v2")(&handle_));
  }

  void multiply(const Cell& cell, const void* x, const void* weight, void* y, Stream stream) const {
    const float one = 1;
    const float zero = 0;
    const int type = data_type_of(cell.dtype);
    const auto n = static_cast<int>(cell.n);
    const auto k = static_cast<int>(cell.k);
    check_status(set_stream_(handle_, stream));
    check_status(set_workspace_(handle_, workspace_.data(), kWorkspaceBytes));
    check_status(gemm_(handle_, kTransposed, kPlain, n, static_cast<int>(cell.m), k, &one, weight,
                       type, k, x, type, k, &zero, y, type, n, kComputeInF32, kDefaultAlgorithm));
  }

 private:
  static constexpr std::int64_t kWorkspaceBytes = 32 << 20;

  int (*set_stream_)(void*, Stream);
  int (*set_workspace_)(void*, void*, std::size_t);
  int (*gemm_)(void*, int, int, int, int, int, const void*, const void*, int, int, const void*, int,
               int, const void*, void*, int, int, int, int);
  void* handle_ = nullptr;
  DeviceTensor workspace_{DType::U8, {kWorkspaceBytes}};
};

const Cublas* open_cublas() {
  const std::filesystem::path beside_nvrtc = jit::nvrtc_path().parent_path();
  for (const std::filesystem::path& folder : {beside_nvrtc, std::filesystem::path()}) {
    for (const char* const name : {"libcublas.so.13", "libcublas.so.12"}) {
      try {
        return new Cublas(SharedLibrary(folder / name));
      } catch (const Error&) {
        continue;
      }
    }
  }
  return nullptr;
}

std::optional<double> measure_cublas(const Cell& cell) {
  const runtime::DeviceScope scope(runtime::Device::get());
  static const Cublas* const cublas = open_cublas();
  if (cublas == nullptr) return {};
  const std::size_t bytes = byte_count(cell.dtype, {cell.n, cell.k});
  const int copies = copies_for(bytes);
  const Copies weights(bytes, copies, testing::random_tensor(cell.dtype, {4 << 20}, 1));
  const DeviceTensor x(testing::random_tensor(cell.dtype, {cell.m, cell.k}, 2));
  const DeviceTensor y(cell.dtype, {cell.m, cell.n});
  const auto enqueue = [&](int copy, Stream stream) {
    cublas->multiply(cell, x.data(), weights[copy], y.data(), stream);
  };
  return time_in_graph(copies, calls_for(bytes, cell.m), enqueue).median_us;
}

}  // namespace

std::optional<double> cublas_us(const Cell& cell) {
  static std::map<std::pair<DType, Extents>, std::optional<double>> measured;
  const auto [entry, is_new] = measured.try_emplace({cell.dtype, {cell.m, cell.n, cell.k}});
  if (is_new) entry->second = measure_cublas(cell);
  return entry->second;
}

}  // namespace qfuse::bench
