find_package(doctest 2.4 REQUIRED)
set(skipped 77)

add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE .)
target_compile_definitions(test_settings INTERFACE QFUSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# Tests spend their time in kernels and compilers, so they are built for a quick build.
target_compile_options(test_settings INTERFACE -O1)
target_link_libraries(test_settings INTERFACE qfuse_testing doctest::doctest)

add_library(random_fusions STATIC support/random_fusion.cpp)
target_link_libraries(random_fusions PUBLIC test_settings)

add_library(test_support OBJECT support/agreement.cpp support/checks.cpp support/harness.cpp support/matmuls.cpp)
target_link_libraries(test_support PUBLIC random_fusions qfuse_tune)

add_subdirectory(fuzz)

# Each file is one doctest suite and one ctest test.
function(add_suites program)
  foreach(source IN LISTS ARGN)
    get_filename_component(suite "${source}" NAME_WE)
    add_test(NAME ${program}.${suite} COMMAND qfuse-${program}-tests --test-suite=${suite})
    set_tests_properties(${program}.${suite} PROPERTIES SKIP_RETURN_CODE ${skipped} LABELS ${program}
                         FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

file(GLOB host_suites CONFIGURE_DEPENDS host/*.cpp)
add_executable(qfuse-host-tests ${host_suites} support/host_main.cpp)
target_link_libraries(qfuse-host-tests PRIVATE test_support fuzz_targets)
precompile_common_headers(qfuse-host-tests <nlohmann/json.hpp> <doctest/doctest.h>)
find_program(QFUSE_NVDISASM nvdisasm HINTS "${PROJECT_SOURCE_DIR}/.deps/nvdisasm/nvidia/cu13/bin" "${QFUSE_CUDA_INCLUDE}/../bin")
target_compile_definitions(qfuse-host-tests PRIVATE QFUSE_NVCC="$<$<BOOL:${QFUSE_NVCC}>:${QFUSE_NVCC}>"
                           QFUSE_NVDISASM="$<$<BOOL:${QFUSE_NVDISASM}>:${QFUSE_NVDISASM}>")
add_dependencies(qfuse-host-tests qfuse_cli)
add_suites(host ${host_suites})

# The same cases run on the GPU, and in the emulator.
file(GLOB device_suites CONFIGURE_DEPENDS device/*.cpp)
add_library(device_cases OBJECT ${device_suites})
target_link_libraries(device_cases PUBLIC test_support)
precompile_common_headers(device_cases <nlohmann/json.hpp> <doctest/doctest.h>)

add_executable(qfuse-gpu-tests support/gpu_main.cpp)
target_link_libraries(qfuse-gpu-tests PRIVATE device_cases test_support)
add_suites(gpu ${device_suites})
set_tests_properties(gpu.soak PROPERTIES RUN_SERIAL ON)

# Linked under the driver's name, so that the library finds it already loaded.
add_library(emulator SHARED emulator/contexts.cpp emulator/fake_driver.cpp emulator/fake_nvrtc.cpp emulator/machine.cpp
            emulator/tcgen05.cpp emulator/wgmma.cpp)
set_target_properties(emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/emulator")
target_compile_definitions(emulator PRIVATE QFUSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  QFUSE_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  QFUSE_NO_STACK_CHECKS="$<IF:$<CXX_COMPILER_ID:GNU>,--param=asan-stack=0,-mllvm=-asan-stack=0>")
target_link_libraries(emulator PRIVATE qfuse qfuse_internal)

add_library(kernel_headers OBJECT emulator/kernel_headers.cpp)
target_include_directories(kernel_headers PRIVATE emulator emulator/twin)
target_link_libraries(kernel_headers PRIVATE qfuse_internal)

add_executable(qfuse-emulated-tests support/emulated_main.cpp)
target_compile_definitions(qfuse-emulated-tests PRIVATE QFUSE_EMULATOR="$<TARGET_FILE:emulator>")
target_link_options(qfuse-emulated-tests PRIVATE -fsanitize=address LINKER:--no-as-needed)
target_link_libraries(qfuse-emulated-tests PRIVATE device_cases test_support emulator)
list(FILTER device_suites EXCLUDE REGEX "/(full_size|soak).cpp$")
add_suites(emulated ${device_suites})
set_tests_properties(emulated.native emulated.tcgen05 PROPERTIES ENVIRONMENT QFUSE_EMULATED_CAPABILITY=103)

add_executable(qfuse-emulated)
target_link_options(qfuse-emulated PRIVATE -fsanitize=address LINKER:--no-as-needed)
target_link_libraries(qfuse-emulated PRIVATE qfuse_commands emulator)
add_dependencies(qfuse-emulated-tests qfuse-emulated)
add_dependencies(qfuse-gpu-tests qfuse_cli)

# The runtime on the fake driver, which here runs no kernel.
add_library(idle_driver OBJECT support/driver_main.cpp)
target_compile_definitions(idle_driver PRIVATE QFUSE_EMULATOR="$<TARGET_FILE:emulator>")
target_link_libraries(idle_driver PUBLIC test_support emulator)

add_executable(qfuse-driver-tests driver/lifetime.cpp device/soak.cpp)
target_link_libraries(qfuse-driver-tests PRIVATE idle_driver test_support)
add_suites(driver lifetime soak)

add_executable(qfuse-race-tests driver/threads.cpp)
target_link_libraries(qfuse-race-tests PRIVATE idle_driver test_support)
add_suites(race threads)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # The library again, for ThreadSanitizer. Its objects take the place of the others.
  add_library(watched OBJECT ${library_sources})
  set_target_properties(watched PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # or they are linted twice
  precompile_common_headers(watched)
  target_compile_definitions(watched PRIVATE QFUSE_BUILD_NVRTC="")
  target_compile_options(watched PUBLIC -fsanitize=thread PRIVATE -O0)
  target_link_libraries(watched PUBLIC -fsanitize=thread PRIVATE qfuse qfuse_internal)
  target_link_libraries(qfuse-race-tests PRIVATE watched)
endif()

find_program(QFUSE_COMPUTE_SANITIZER compute-sanitizer HINTS "${QFUSE_CUDA_INCLUDE}/../bin")
if(QFUSE_COMPUTE_SANITIZER)
  foreach(tool memcheck racecheck synccheck)
    add_test(NAME gpu.${tool}
             COMMAND "${QFUSE_COMPUTE_SANITIZER}" --tool ${tool} --error-exitcode 1 --report-api-errors no
                     $<TARGET_FILE:qfuse-gpu-tests> --test-suite-exclude=full_size,soak,model,tune,blackwell_tiles)
    set_tests_properties(gpu.${tool} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: " LABELS gpu)
  endforeach()
endif()

add_test(NAME example.quickstart COMMAND quickstart)
add_test(NAME example.moe COMMAND moe)
include(../cmake/doc_examples.cmake)
test_examples_in("${PROJECT_SOURCE_DIR}/README.md")
test_examples_in("${PROJECT_SOURCE_DIR}/docs/api.md")

# The thorough tests take minutes each, and run only with ctest -C thorough.
set(package_test "${CMAKE_CURRENT_SOURCE_DIR}/package/run" "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}")
add_test(NAME package.find_package COMMAND ${package_test} find_package)
foreach(way add_subdirectory FetchContent)
  add_test(NAME package.${way} COMMAND ${package_test} ${way} CONFIGURATIONS thorough)
endforeach()

if(QFUSE_BUILD_PYTHON)
  find_package(Python REQUIRED)
  set(pytest "${CMAKE_COMMAND}" -E env "PYTHONPATH=${PROJECT_BINARY_DIR}/python"
             "QFUSE_PROGRAM=$<TARGET_FILE:qfuse_cli>"
             "${Python_EXECUTABLE}" -m pytest -q "${CMAKE_CURRENT_SOURCE_DIR}/python" -m)
  add_test(NAME python.cpu COMMAND ${pytest} "not gpu and not model")
  add_test(NAME python.gpu COMMAND ${pytest} "gpu and not model")
  add_test(NAME python.pretrained COMMAND ${pytest} model -s CONFIGURATIONS thorough)
  set_tests_properties(python.gpu PROPERTIES SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped" LABELS gpu)
  foreach(way wheel git)
    add_test(NAME package.${way} CONFIGURATIONS thorough
             COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/package/run_python" "${Python_EXECUTABLE}" ${way})
  endforeach()
endif()

get_directory_property(examples TESTS)
list(FILTER examples INCLUDE REGEX "^(example|package)")
set_tests_properties(${examples} PROPERTIES ENVIRONMENT "QFUSE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
