#pragma once

#include <string_view>

namespace qfuse::test {

// Runs the cases with an empty kernel cache of their own.
int run_tests(int argc, char** argv) noexcept;

// Makes ctest report the suite as skipped, and gives the exit status that says so.
int skip(std::string_view reason);

// A number from the environment, for runs that are longer than usual.
int setting(const char* name, int usual);

// The emulator is thousands of times slower than a GPU, so some cases do less in it.
bool is_emulated();

}  // namespace qfuse::test
