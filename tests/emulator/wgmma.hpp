// The arithmetic of wgmma, from its raw descriptor.
#pragma once

#include "machine.hpp"

namespace qfuse::emulator {

void add_product(const Product& product, const unsigned char* shared, unsigned lane);

}  // namespace qfuse::emulator
