#pragma once

#include "qfuse/checkpoint.hpp"
#include "qfuse/convert.hpp"
#include "qfuse/device.hpp"
#include "qfuse/error.hpp"
#include "qfuse/format.hpp"
#include "qfuse/fusion.hpp"
#include "qfuse/ops.hpp"
#include "qfuse/program.hpp"
#include "qfuse/reference.hpp"
#include "qfuse/safetensors.hpp"
#include "qfuse/tensor.hpp"
#include "qfuse/weight.hpp"
