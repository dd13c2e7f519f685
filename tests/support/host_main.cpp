#include "support/harness.hpp"

int main(int argc, char** argv) { return qfuse::test::run_tests(argc, argv); }
