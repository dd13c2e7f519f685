add_executable(qfuse-bench cublas.cpp errors.cpp experts.cpp floor.cpp fusions.cpp host_costs.cpp
                           main.cpp measure.cpp report.cpp suites.cpp timing.cpp workloads.cpp)
target_link_libraries(qfuse-bench PRIVATE qfuse_testing CLI11::CLI11)
