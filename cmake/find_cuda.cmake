# qfuse needs two of CUDA's headers to build, and NVRTC's library to run. They come from a
# toolkit, or from the NVIDIA packages that scripts/setup unpacks or pip installs for a build.
find_program(QFUSE_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
set(roots ${CUDAToolkit_ROOT})
set(folders "${PROJECT_SOURCE_DIR}/.deps")
if(SKBUILD)
  list(PREPEND folders ${CMAKE_PREFIX_PATH})
endif()
list(TRANSFORM folders APPEND /nvidia/*)
file(GLOB unpacked ${folders})
list(APPEND roots ${unpacked} $ENV{CUDA_HOME})
if(QFUSE_NVCC)
  get_filename_component(nvcc_folder "${QFUSE_NVCC}" DIRECTORY)
  list(APPEND roots "${nvcc_folder}/..")
endif()
list(APPEND roots /usr/local/cuda)

find_path(QFUSE_CUDA_INCLUDE cudaTypedefs.h HINTS ${roots} PATH_SUFFIXES include)
find_path(QFUSE_NVRTC_INCLUDE nvrtc.h HINTS ${roots} PATH_SUFFIXES include)
find_library(QFUSE_NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12 NAMES_PER_DIR HINTS ${roots}
             PATH_SUFFIXES lib64 lib)
if(NOT QFUSE_CUDA_INCLUDE OR NOT QFUSE_NVRTC_INCLUDE OR NOT QFUSE_NVRTC_LIBRARY)
  message(FATAL_ERROR "CUDA 12 or 13 was not found. Run scripts/setup, or set CUDA_HOME.")
endif()
