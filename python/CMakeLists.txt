find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# With build/python on PYTHONPATH, the package runs without being installed.
set(package "${CMAKE_CURRENT_BINARY_DIR}/qfuse")
file(MAKE_DIRECTORY "${package}")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/qfuse" qfuse/*)
foreach(entry IN LISTS entries)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/qfuse/${entry}" "${package}/${entry}" SYMBOLIC)
endforeach()

file(GLOB binding_sources CONFIGURE_DEPENDS ../src/python/*.cpp)
nanobind_add_module(qfuse_python NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
set_target_properties(qfuse_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")
target_link_libraries(qfuse_python PRIVATE qfuse qfuse_internal)
# Another module in the process may have its own fmt or JSON library.
target_link_options(qfuse_python PRIVATE LINKER:--exclude-libs,ALL)
nanobind_add_stub(qfuse_stubs MODULE _core OUTPUT "${package}/_core.pyi" PYTHON_PATH "${package}"
                  DEPENDS qfuse_python INCLUDE_PRIVATE)

if(SKBUILD)
  install(TARGETS qfuse_python DESTINATION qfuse)
  install(TARGETS qfuse_cli DESTINATION qfuse/bin)
  install(FILES "${package}/_core.pyi" DESTINATION qfuse)
endif()
