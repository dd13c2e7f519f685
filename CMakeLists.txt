cmake_minimum_required(VERSION 3.22)
project(qfuse VERSION 0.1.0 LANGUAGES CXX)

option(QFUSE_BUILD_TOOLS "Build qfuse, qfuse-bench and the examples" ${PROJECT_IS_TOP_LEVEL})
option(QFUSE_BUILD_TESTS "Build the tests; they need the tools" ${PROJECT_IS_TOP_LEVEL})
option(QFUSE_BUILD_PYTHON "Build the Python package; it needs nanobind" OFF)
option(QFUSE_WARNINGS_AS_ERRORS "Stop at any compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
include(cmake/find_cuda.cmake)

# A wheel depends on no library of the machine that built it, and brings its own NVRTC.
set(qfuse_fmt fmt::fmt)
set(qfuse_default_nvrtc "${QFUSE_NVRTC_LIBRARY}")
if(SKBUILD)
  set(qfuse_fmt fmt::fmt-header-only)
  set(qfuse_default_nvrtc "")
endif()

set(qfuse_warnings -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${QFUSE_WARNINGS_AS_ERRORS}>:-Werror>)

# What the project's own code needs beyond the public API.
add_library(qfuse_internal INTERFACE)
# The host's twins of the PTX wrappers come before the real ones.
target_include_directories(qfuse_internal INTERFACE src src/formats/host runtime_kernels)
target_include_directories(qfuse_internal SYSTEM INTERFACE "${QFUSE_CUDA_INCLUDE}" "${QFUSE_NVRTC_INCLUDE}")
target_compile_definitions(qfuse_internal INTERFACE QFUSE_VERSION="${PROJECT_VERSION}")
# Contracting a multiply and an add would change quantized bytes.
target_compile_options(qfuse_internal INTERFACE -ffp-contract=off ${qfuse_warnings})
target_link_libraries(qfuse_internal INTERFACE ${qfuse_fmt} nlohmann_json::nlohmann_json)

# Most of a source file's time would go into parsing these.
function(precompile_common_headers target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <filesystem> <functional> <future> <map> <optional> <set>
                            <span> <variant> <fmt/format.h> <fmt/ranges.h> ${ARGN})
endfunction()

file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS runtime_kernels/*.cuh)
add_custom_command(
  OUTPUT embedded_headers.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/runtime_kernels" -DOUTPUT=embedded_headers.cpp
          -P "${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake"
  DEPENDS ${kernel_headers} cmake/embed_headers.cmake
  VERBATIM)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/(cli|python|testing|tune)/[^/]*$")
add_library(qfuse STATIC ${library_sources} embedded_headers.cpp)
precompile_common_headers(qfuse)
add_library(qfuse::qfuse ALIAS qfuse)
set_target_properties(qfuse PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(qfuse PUBLIC cxx_std_20)
target_include_directories(qfuse PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                        $<INSTALL_INTERFACE:include>)
target_link_libraries(qfuse PRIVATE $<BUILD_INTERFACE:qfuse_internal> ${qfuse_fmt} Threads::Threads
                                    ${CMAKE_DL_LIBS})
set_source_files_properties(src/jit/nvrtc.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
                            QFUSE_BUILD_NVRTC="${qfuse_default_nvrtc}")

if(QFUSE_BUILD_TOOLS)
  find_package(CLI11 2.1 REQUIRED)

  # What the tests, the benchmark and the tuner share.
  include(cmake/commit.cmake)
  file(GLOB testing_sources CONFIGURE_DEPENDS src/testing/*.cpp)
  add_library(qfuse_testing STATIC ${testing_sources})
  target_link_libraries(qfuse_testing PUBLIC qfuse qfuse_internal)

  file(GLOB tune_sources CONFIGURE_DEPENDS src/tune/*.cpp)
  add_library(qfuse_tune STATIC ${tune_sources})
  target_link_libraries(qfuse_tune PUBLIC qfuse_testing)

  file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
  add_library(qfuse_commands OBJECT ${cli_sources})
  target_link_libraries(qfuse_commands PUBLIC qfuse_tune CLI11::CLI11)
  add_executable(qfuse_cli)
  set_target_properties(qfuse_cli PROPERTIES OUTPUT_NAME qfuse)
  target_link_libraries(qfuse_cli PRIVATE qfuse_commands)
endif()

if(QFUSE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()

if(QFUSE_BUILD_TOOLS)
  add_subdirectory(bench)
  add_subdirectory(examples)
  if(QFUSE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()

include(cmake/install.cmake)
