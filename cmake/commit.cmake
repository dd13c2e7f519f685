set(commit "unknown")
if(EXISTS "${PROJECT_SOURCE_DIR}/.git/logs/HEAD")
  execute_process(COMMAND git rev-parse --short HEAD WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/.git/logs/HEAD")
endif()
set_source_files_properties(src/testing/commit.cpp PROPERTIES COMPILE_DEFINITIONS QFUSE_COMMIT="${commit}")
