include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/qfuse")
install(TARGETS qfuse EXPORT qfuse_targets)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT qfuse_targets NAMESPACE qfuse:: FILE qfuse-targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(qfuse-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/qfuse-config.cmake "${PROJECT_BINARY_DIR}/qfuse-config-version.cmake"
        DESTINATION "${package_folder}")
if(QFUSE_BUILD_TOOLS)
  install(TARGETS qfuse_cli qfuse-bench)
endif()
