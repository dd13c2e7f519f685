function(add_example name source)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE qfuse::qfuse)
  target_compile_options(${name} PRIVATE ${qfuse_warnings})
endfunction()

foreach(example quickstart experts moe checkpoint)
  add_example(${example} ${example}.cpp)
endforeach()
