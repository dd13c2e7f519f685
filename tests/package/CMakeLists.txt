cmake_minimum_required(VERSION 3.22)
project(uses_qfuse LANGUAGES CXX)

find_package(qfuse 0.1 REQUIRED)
add_executable(experts ../../examples/experts.cpp)
target_link_libraries(experts PRIVATE qfuse::qfuse)
