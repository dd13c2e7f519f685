// Rows of 128-byte lines in shared memory, and how cp.async fills them.
#pragma once

#include "ptx/pipeline.cuh"

namespace qfuse::device {

// The first line of every row, then the second, as the copy engine's 128-byte swizzle has them.
template <int Rows, int Lines>
struct Lined {
  u8 bytes[Lines * Rows * kLineBytes];

  static QFUSE_DEVICE u32 offset(u32 row, u32 byte) {
    const u32 line = byte / kLineBytes * Rows + row;
    return line * kLineBytes + (byte % kLineBytes ^ (Rows % 8 == 0 ? row : line) % 8 * 16);
  }

  // The swizzle is linear, so a step that shares no bit with the start costs one exclusive or.
  static QFUSE_DEVICE u32 moved(u32 start, int more_rows, int more_bytes) {
    const u32 step = offset(more_rows, more_bytes);
    return (start ^ step % kLineBytes) + step / kLineBytes * kLineBytes;
  }
};

// Rows of a matrix in device memory.
struct RowSource {
  const void* data;
  i64 pitch;  // in bytes
  i64 first_row;
  int rows;
};

// Copies elements from depth `k` on, as far as has_depth(k) holds. Eight threads take a line.
template <int Threads, int Bits, int MostRows, int Rows, int Lines, class HasDepth>
QFUSE_DEVICE void copy_rows(Lined<Rows, Lines>& target, int first_place, RowSource from, u32 k,
                            u32 thread, HasDepth has_depth) {
  constexpr int kPass = Threads / 8;
  const u32 byte = thread % 8 * 16;
  const int row = thread / 8;
  const u32 start = target.offset(first_place + row, byte);
  const u32 first_byte = k / 8 * Bits + byte;
  const u8* const source =
      static_cast<const u8*>(from.data) + (from.first_row + row) * from.pitch + first_byte;
  QFUSE_UNROLL
  for (int i = 0; i < ceil_div(MostRows, kPass) * Lines; ++i) {
    const int more_rows = i / Lines * kPass;
    const int more_bytes = i % Lines * kLineBytes;
    copy_async_if<16>(row + more_rows < from.rows && has_depth(k + (byte + more_bytes) * 8 / Bits),
                      target.bytes + target.moved(start, more_rows, more_bytes),
                      source + more_rows * from.pitch + more_bytes);
  }
}

}  // namespace qfuse::device
