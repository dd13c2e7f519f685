// Scales or zero points in shared memory.
#pragma once

#include "decode/decoder.cuh"
#include "layout/swizzle.cuh"
#include "matmul/sizes.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

template <class T>
inline constexpr bool kIsPointer = false;
template <class T>
inline constexpr bool kIsPointer<T*> = true;

// Weight rows, counted through all experts.
struct StoredRows {
  int first;
  int count;
};

template <class Config, class T, bool Exists>
class Panel {
  static QFUSE_CONSTEXPR PanelShape shape() { return Config::tile().panel(Config::kK); }

 public:
  static constexpr int kPitch = shape().pitch(Exists ? sizeof(T) : 0);

  QFUSE_DEVICE explicit Panel(u8* bytes) : bytes_(bytes) {}

  // The panel from this row and depth on.
  QFUSE_DEVICE Panel from(u32 row, u32 k) const {
    return Panel(bytes_ + (row * kPitch + k / kColumnK * u32{sizeof(T)}));
  }

  // Those of the first `RunK` weights.
  template <int RunK>
  QFUSE_DEVICE auto read() const {
    using Run = ScaleRun<T, ceil_div(RunK, kColumnK)>;
    constexpr int kBytes = ceil_div(RunK, kColumnK) * sizeof(T);
    if constexpr (!Exists) {
      return Run{};
    } else if constexpr (kBytes == 1) {
      return Run{{{{*bytes_}}}};
    } else if constexpr (kBytes == 2) {
      return Run{{{{*reinterpret_cast<const u16*>(bytes_)}}}};
    } else {
      return *reinterpret_cast<const Run*>(bytes_);
    }
  }

  // Rows that are not aligned in memory are as far from aligned here. Rows that are a multiple of
  // eight apart agree in that.
  QFUSE_DEVICE Panel skewed(int stored_row, u32 k) const {
    return Panel(bytes_ + (kSkewed ? u32(index_of(stored_row, k) * sizeof(T)) % kPanelWindow : 0));
  }

  // `source` is a pointer, or NestedScales. The shape's threads call this together.
  template <class Source>
  QFUSE_DEVICE void request(Source source, StoredRows rows, u32 k) const {
    if constexpr (kSkewed) {
      copy_windows(reinterpret_cast<const u8*>(source), rows, k);
    } else if constexpr (Exists && kIsPointer<Source> && kAlignment >= 4) {
      copy(source, rows, k);
    } else if constexpr (Exists) {
      convert(source, rows, k);
    }
  }

  // All of the block's rows come in one run, because short pieces are slow to fetch. An element of
  // `source` serves so many `blocks`.
  static QFUSE_DEVICE void prefetch(const T* source, StoredRows rows, int blocks = 1) {
    constexpr i64 kMostBytes = 64 << 10;  // more would leave L2 before their use
    const auto start_of = [&](int row) {
      const u64 index = index_of(Config::kSwizzled ? row / kAtomRows * kAtomRows : row, 0);
      return static_cast<i64>(index / blocks * sizeof(T) / 16 * 16);
    };
    const i64 first = start_of(rows.first);
    const i64 bytes = start_of(rows.first + rows.count) - first;
    if (Exists && bytes > 0 && bytes <= kMostBytes) {
      prefetch_to_l2(reinterpret_cast<const u8*>(source) + first, bytes);
    }
  }

 private:
  static constexpr int kThreads = shape().threads;
  static constexpr int kFirstThread = shape().first_thread;
  static constexpr int kRows = shape().rows;
  static constexpr int kBlock = Config::Format::kBlock;
  static constexpr int kColumnK = Config::tile().weights.column_k;
  static constexpr int kColumns = shape().columns();

  // Every row and every panel begin at a multiple of this, if scales can be copied as they are.
  static QFUSE_CONSTEXPR int alignment() {
    if (kColumnK != kBlock || Config::kK % kBlock != 0) return 0;
    const int columns = common_divisor(kColumns, shape().share_k / kBlock);
    if (Config::kSwizzled) return common_divisor(kAtomColumns, columns);
    return common_divisor(16, common_divisor(columns, Config::kK / kBlock) * sizeof(T));
  }
  static constexpr int kAlignment = alignment();

  static constexpr i64 kStoredBytes =
      i64{Config::kGroups} * Config::kN * (Config::kK / kBlock) * sizeof(T);
  static constexpr bool kSkewed = Exists && !Config::kSwizzled && kAlignment > 0 && kAlignment < 4;

  // NF4's and FP4's blocks run on across rows.
  static QFUSE_DEVICE i64 index_of(int row, u32 k) {
    if constexpr (Config::kSwizzled) {
      return swizzled_offset(row, k / kBlock, Config::kK / kBlock);
    } else if constexpr (Config::kK % kBlock == 0) {
      return i64{row} * (Config::kK / kBlock) + k / kBlock;
    } else {
      return (u64(row) * Config::kK + k) / kBlock;
    }
  }

  static QFUSE_DEVICE int thread() { return thread_index() - kFirstThread; }

  struct Cell {
    int row;
    u32 column;
    u32 k;
    bool exists;
  };

  // A thread's i-th group of `Width` columns. Neighbouring threads take neighbours in memory.
  template <int Width>
  static QFUSE_DEVICE Cell cell_at(int i, StoredRows rows, u32 first_k) {
    constexpr u32 kGroups = kColumns / Width;
    const u32 index = i * kThreads + thread();
    const int row = Config::kSwizzled ? index % kRows : index / kGroups;
    const u32 column = (Config::kSwizzled ? index / kRows : index % kGroups) * Width;
    const u32 k = first_k + column * kColumnK;
    return {row, column, k, row < rows.count && column < kColumns && k < Config::kK};
  }

  QFUSE_DEVICE void copy(const T* source, StoredRows rows, u32 k) const {
    constexpr int kWidth = kAlignment / sizeof(T);
    QFUSE_UNROLL
    for (int i = 0; i < ceil_div(kRows * kColumns / kWidth, kThreads); ++i) {
      const Cell cell = cell_at<kWidth>(i, rows, k);
      copy_async_if<kAlignment>(cell.exists, bytes_ + cell.row * kPitch + cell.column * sizeof(T),
                                source + index_of(rows.first + cell.row, cell.k));
    }
  }

  QFUSE_DEVICE void copy_windows(const u8* source, StoredRows rows, u32 k) const {
    constexpr i64 kLastWindow = kStoredBytes / kPanelWindow * kPanelWindow;  // which is not whole
    constexpr u32 kWindows = ceil_div(kColumns * sizeof(T) + kPanelWindow - 1, kPanelWindow);
    QFUSE_UNROLL
    for (u32 first = 0; first < kRows * kWindows; first += kThreads) {
      const int row = (first + thread()) / kWindows;
      const u32 byte = (first + thread()) % kWindows * kPanelWindow;
      const u64 row_start = index_of(rows.first + row, k) * sizeof(T);
      const auto start = static_cast<i64>(row_start / kPanelWindow * kPanelWindow + byte);
      u8* const target = bytes_ + (row * kPitch + byte);
      copy_async_if<kPanelWindow>(row < rows.count && start < kLastWindow, target, source + start);
      if (row < rows.count && start == kLastWindow) {
        QFUSE_UNROLL
        for (int i = 0; i < kStoredBytes % kPanelWindow; ++i) target[i] = source[kLastWindow + i];
      }
    }
  }

  // The threads wait for these loads, while the stages keep the memory busy.
  template <class Source>
  QFUSE_DEVICE void convert(Source source, StoredRows rows, u32 k) const {
    constexpr int kCount = ceil_div(kRows * kColumns, kThreads);
    constexpr int kTogether = lesser(kCount, 8);
    QFUSE_NO_UNROLL
    for (int first = 0; first < kCount; first += kTogether) {
      Array<T, kTogether> values;
      QFUSE_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const Cell cell = cell_at<1>(first + i, rows, k);
        values[i] = source[cell.exists ? index_of(rows.first + cell.row, cell.k) : 0];
      }
      QFUSE_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const Cell cell = cell_at<1>(first + i, rows, k);
        if (cell.exists) reinterpret_cast<T*>(bytes_ + cell.row * kPitch)[cell.column] = values[i];
      }
    }
  }

  u8* bytes_;
};

}  // namespace qfuse::device
