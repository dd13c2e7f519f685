// Faults that only the device can see. A kernel stores one in the program's status word.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

enum class Fault : u32 { None, InputOffsets, OutputOffsets, GlobalScale, GatherIndex };

// Stores a thread's fault only as it ends. Any sooner, its later loads would wait for the check.
class FaultReport {
 public:
  QFUSE_DEVICE explicit FaultReport(Fault* status) : status_(status) {}
  FaultReport(const FaultReport&) = delete;
  FaultReport& operator=(const FaultReport&) = delete;
  QFUSE_DEVICE ~FaultReport() {
    if (fault_ != Fault::None) *status_ = fault_;
  }

  QFUSE_DEVICE void note_if(bool faulty, Fault fault) { fault_ = faulty ? fault : fault_; }

 private:
  Fault* status_;
  Fault fault_ = Fault::None;
};

}  // namespace qfuse::device
